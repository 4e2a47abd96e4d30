import { createHash } from 'node:crypto';
import { lstatSync, mkdirSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorMessage } from '../../base/errors.js';
import { atEntry, readBeneath, writeBeneath } from '../../platform/beneath.js';
import { flushSync } from '../../platform/files.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import type { HomeDirectory } from '../home/directory.js';
import { holdsStandIn, type ModelKeys } from '../models/keys.js';
import type { Provider } from '../models/providers.js';
import { isRecord } from '../secrets/scrub.js';
import { type Document, JSON_FORMAT, pick } from './documents.js';
import { shield } from './shield.js';

const MAX_BYTES = 64 * 2 ** 20;
/** A file that is written in place is broken for a moment. */
const BROKEN_FOR_GOOD_MS = 1000;

/** A file below a directory, of which only that directory's own path can be trusted. */
export interface Location {
  readonly root: string;
  readonly path: string;
}

export interface LoginFile {
  readonly onHost: string;
  readonly inHome: Location;
  /** For a JSON object of which only these keys are the login. */
  readonly keys: readonly string[] | undefined;
  readonly provider: Provider | undefined;
}

/** Keeps an agent's login the same on the host and in its home. A refresh token works once, so neither may lag. */
export class Login {
  readonly #host: Location;
  #fingerprints = '';
  #brokenSince: number | undefined;
  #complaint = '';

  constructor(
    private readonly file: LoginFile,
    private readonly directory: HomeDirectory,
    private readonly modelKeys: ModelKeys,
    private readonly notice: (text: string) => void,
  ) {
    const real = realPathOfFuture(file.onHost);
    this.#host = { root: dirname(real), path: basename(real) };
  }

  /** Whether a run has put it into the home, and none has taken it out again. */
  get isLent(): boolean {
    return this.directory.note(this.#subject) !== undefined;
  }

  /** Brings the side that lags up to date. It costs two stats if neither has changed, and never throws. */
  sync(): void {
    try {
      const fingerprints = [this.#host, this.file.inHome].map(fingerprint).join();
      if (fingerprints === this.#fingerprints && this.#brokenSince === undefined) return;
      this.#fingerprints = fingerprints;
      this.#reconcile();
    } catch (error) {
      this.#complain(errorMessage(error));
    }
  }

  /** Takes it out of the home, where the next run may be another agent's. */
  takeBack(): void {
    this.sync();
    const { root, path } = this.file.inHome;
    // A login that the host could not take is the only copy.
    if (this.#complaint && this.#read(this.#host) === undefined) return;
    const own = this.#read(this.file.inHome);
    if (own !== undefined && !this.file.keys) atEntry(root, path, false, rmSync);
    // A flag, such as that the set-up is done, is no credential.
    const flags = Object.entries(JSON_FORMAT.parse(own) ?? {}).filter(([, value]) => typeof value === 'boolean');
    if (own && this.file.keys) this.#write(this.file.inHome, JSON.stringify(Object.fromEntries(flags)));
    this.directory.saveNote(this.#subject);
  }

  get #subject(): string {
    return `login ${this.file.onHost}`;
  }

  #reconcile(): void {
    const agreed = this.#bringTogether(this.directory.note(this.#subject));
    if (agreed === undefined) return;
    this.#brokenSince = undefined;
    this.directory.saveNote(this.#subject, agreed);
  }

  /** Takes the digest of the login that both sides last had, and returns that of the one they have now, if they agree. */
  #bringTogether(agreed: string | undefined): string | undefined {
    const host = this.#read(this.#host);
    // First, so that the stand-ins of its keys are known.
    const shown = host && this.#shielded(host);
    const inHome = this.#read(this.file.inHome);
    const own = inHome && this.modelKeys.reveal(inHome);
    if (digest(own) === digest(host) && digest(inHome) === digest(shown)) return digest(host);
    const hasHostChanged = agreed === undefined ? host !== undefined : digest(host) !== agreed;
    if (!hasHostChanged && digest(own) !== digest(host)) {
      if (own && !holdsStandIn(own) && mayReplace(host, own)) {
        mkdirSync(this.#host.root, { recursive: true, mode: 0o700 });
        this.#write(this.#host, own);
        for (const path of [join(this.#host.root, this.#host.path), this.#host.root]) flushSync(path);
        return digest(own);
      }
      if (host === undefined) return digest(host);
      this.#brokenSince ??= Date.now();
      if (inHome !== undefined && Date.now() - this.#brokenSince < BROKEN_FOR_GOOD_MS) return undefined;
    }
    // The host's own agent may be halfway through a write, or have blanked it.
    if (!shown || (own && agreed !== undefined && hasHostChanged && isBroken(own, host))) return undefined;
    this.#write(this.file.inHome, shown);
    return digest(host);
  }

  #read({ root, path }: Location): string | undefined {
    const text = readBeneath(root, path, MAX_BYTES)?.toString();
    if (!this.file.keys || text === undefined) return text;
    const document = JSON_FORMAT.parse(text);
    const login = document && pick(document, this.file.keys);
    return login && Object.keys(login).length === 0 ? undefined : login ? JSON.stringify(login) : '';
  }

  #write({ root, path }: Location, login: string): void {
    if (!this.file.keys) {
      writeBeneath(root, path, login);
      return;
    }
    const rest = JSON_FORMAT.parse(readBeneath(root, path, MAX_BYTES)?.toString() ?? '{}');
    const added = JSON_FORMAT.parse(login);
    if (!rest || !added) return;
    for (const key of this.file.keys) if (!(key in added)) delete rest[key];
    writeBeneath(root, path, JSON_FORMAT.write({ ...rest, ...added }));
  }

  #shielded(login: string): string {
    const document = JSON_FORMAT.parse(login);
    const shielded = JSON.stringify(shield(document, this.modelKeys, this.file.provider));
    return shielded === JSON.stringify(document) ? login : shielded;
  }

  #complain(cause: string): void {
    if (cause !== this.#complaint) this.notice(`The login in ${this.file.onHost} could not be kept: ${cause}.`);
    this.#complaint = cause;
  }
}

function mayReplace(current: string | undefined, newer: string): boolean {
  // With an address for a key, opencode would load settings from there.
  const addresses = (text = ''): string[] =>
    Object.keys(JSON_FORMAT.parse(text) ?? {}).filter((key) => key.includes(':'));
  return !isBroken(current, newer) && addresses(newer).every((key) => addresses(current).includes(key));
}

/** Whether `newer` is empty, cut short, or has blanked or lost all that `current` held. */
function isBroken(current: string | undefined, newer: string | undefined): boolean {
  const [before, after] = [JSON_FORMAT.parse(current), JSON_FORMAT.parse(newer)];
  if (!after) return before !== undefined || !newer?.trim() || newer.trimStart().startsWith('{');
  return !/:\s*"[^"]/.test(newer as string) || (before !== undefined && blanks(before, after));
}

function blanks(before: Document, after: Document): boolean {
  return Object.entries(before).some(([key, value]) => {
    if (isRecord(value)) return isRecord(after[key]) ? blanks(value, after[key]) : after[key] === null;
    return /token|refresh|access/i.test(key) && typeof value === 'string' && value !== '' && !after[key];
  });
}

/** The same for the same login, however it is spaced or ordered at its top. */
function digest(text = ''): string {
  const document = JSON_FORMAT.parse(text);
  const plain = document ? JSON.stringify(Object.entries(document).sort(([a], [b]) => (a < b ? -1 : 1))) : text;
  return createHash('sha256').update(plain).digest('hex');
}

function fingerprint({ root, path }: Location): string {
  try {
    const { ino, size, ctimeNs } = lstatSync(join(root, path), { bigint: true });
    return `${ino} ${size} ${ctimeNs}`;
  } catch {
    return 'missing';
  }
}
