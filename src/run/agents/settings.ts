import { join } from 'node:path';
import { isWithin } from '../../base/paths.js';
import { readSmallFile } from '../../platform/files.js';
import type { ModelKeys } from '../models/keys.js';
import { providerNamed } from '../models/providers.js';
import { isRecord, scrubLines, scrubValue } from '../secrets/scrub.js';
import { pathsOf } from '../sharing/places.js';
import type { SharedPaths } from '../sharing/shared-paths.js';
import type { Seed } from '../sharing/sharing.js';
import { type Document, formatOf, JSON_FORMAT, merge, pick, withDefault } from './documents.js';
import { SENDER, SENDER_PATH, withHooks } from './hooks.js';
import { filesImportedBy, filesNamedIn, linksIn } from './named-files.js';
import { type AgentProfile, fileOf, keysOf, type Part } from './profiles.js';
import { shield, shieldField } from './shield.js';

/** What an agent notes of a project's past, beside its settings for it. */
const PAST = /^(last|history$)/;

/** The person's settings for an agent, with stand-ins for the models' keys, without other secrets, and with hooks. */
export class AgentSettings {
  readonly #logins: string[];

  constructor(
    private readonly agent: AgentProfile,
    private readonly keys: ModelKeys,
    private readonly paths: SharedPaths,
    private readonly project: string,
  ) {
    this.#logins = (agent.logins ?? []).flatMap((part) =>
      pathsOf(fileOf(part)).flatMap((path) => readSmallFile(path) ?? []),
    );
    // The settings depend on which keys there are.
    keys.variables();
    for (const login of this.#logins) this.#shield(JSON_FORMAT.parse(login));
  }

  async seeds(): Promise<Seed[]> {
    const { name: owner, settings = [], extensions = [], files = {}, hooks } = this.agent;
    const parts = hooks && !settings.map(fileOf).includes(hooks.file) ? [...settings, hooks.file] : settings;
    const seeds: Seed[] = [];
    for (const part of parts) {
      for (const path of pathsOf(fileOf(part))) {
        const seed = await this.#seedOf(part, path);
        if (seed) seeds.push({ ...seed, at: this.paths.inSandbox(path), owner });
      }
    }
    for (const place of extensions) this.#show(pathsOf(place).flatMap(linksIn));
    const own = (at: string, text: string): Seed => ({ at: this.paths.inSandbox(at), text, owner, merge: () => text });
    if (hooks) seeds.push(own(join(this.paths.home, SENDER_PATH), SENDER));
    for (const [place, text] of Object.entries(files)) seeds.push(...pathsOf(place).map((at) => own(at, text)));
    return seeds;
  }

  async #seedOf(part: Part, path: string): Promise<Omit<Seed, 'at' | 'owner'> | undefined> {
    const { hooks, baseUrls } = this.agent;
    const isAddedTo = [hooks?.file, baseUrls?.file].includes(fileOf(part));
    const original = readSmallFile(path);
    if (original === undefined && !isAddedTo) return undefined;
    const format = await formatOf(path);
    if (path.endsWith('.md')) this.#show(filesImportedBy(original ?? '', path));
    if (!format) return path.endsWith('.md') ? { text: original ?? '' } : this.#seedOfLines(original ?? '');
    // What can't be read can't be cleared of secrets.
    const document = format.parse(original) ?? {};
    const projectsIn = typeof part === 'string' ? undefined : part.projectsIn;
    const shielded = this.#shield(this.#forThisProject(pick(document, keysOf(part)), projectsIn));
    this.#show(filesNamedIn(shielded, path));
    const scrubbed = scrubValue(shielded) as Document;
    const safe = baseUrls?.file === fileOf(part) ? this.#withBaseUrls(scrubbed) : scrubbed;
    const write = (settings: Document): string =>
      format.write(hooks?.file === fileOf(part) ? withHooks(settings, hooks, this.paths.inSandbox(path)) : settings);
    return {
      text: write(safe),
      isScrubbed: JSON.stringify(scrubbed) !== JSON.stringify(shielded),
      merge: (base, own) => write((merge(format.parse(base), format.parse(own), safe) ?? safe) as Document),
    };
  }

  #show(paths: readonly string[]): void {
    for (const path of paths) this.paths.show(path, 'read-only', this.agent.name);
  }

  #shield(document: Document | undefined): unknown {
    return shield(document, this.keys, providerNamed(this.agent.provider));
  }

  /** The person's answers about this project carry over, and nothing of their other projects. */
  #forThisProject(document: Document, key: string | undefined): Document {
    const projects = key === '' ? document : key === undefined ? undefined : document[key];
    if (!isRecord(projects)) return document;
    const withoutPast = (entry: unknown): unknown =>
      isRecord(entry)
        ? pick(
            entry,
            Object.keys(entry).filter((name) => !PAST.test(name)),
          )
        : entry;
    const kept = Object.entries(projects)
      .filter(([path]) => isWithin(this.project, path) || isWithin(path, this.project))
      .map(([path, entry]) => [path, withoutPast(entry)]);
    return key ? { ...document, [key]: Object.fromEntries(kept) } : Object.fromEntries(kept);
  }

  /** For an agent that doesn't take a provider's base URL from the usual variable. */
  #withBaseUrls(settings: Document): Document {
    const { urls = [], unlessLoginHas } = this.agent.baseUrls ?? {};
    if (unlessLoginHas && this.#logins.some((login) => JSON_FORMAT.parse(login)?.[unlessLoginHas])) return settings;
    return urls.reduce((document, { provider: name, at, ending = '' }) => {
      const provider = providerNamed(name);
      const route = provider && this.keys.hasKeyFor(provider) && this.keys.usualRoute(provider);
      return route ? withDefault(document, at, route.endsWith(ending) ? route : route + ending) : document;
    }, settings);
  }

  /** For a file such as `.env`. */
  #seedOfLines(original: string): Pick<Seed, 'text' | 'isScrubbed'> {
    const shielded: string[] = [];
    const rest = original.replace(/^\uFEFF?(?:export )?(\w+)=["']?([^\s"']+).*\r?\n?/gm, (line, name, value) => {
      const replacement = shieldField(name, value, this.keys);
      if (replacement !== value) shielded.push(`${name}=${replacement}\n`);
      return replacement === value ? line : '';
    });
    const safe = scrubLines(rest, () => false);
    return { text: shielded.join('') + safe, isScrubbed: safe !== rest };
  }
}
