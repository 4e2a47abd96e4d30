import { isDeepStrictEqual } from 'node:util';
import { readSmallFile } from '../../platform/files.js';
import type { ModelKeys } from '../models/keys.js';
import { providerNamed } from '../models/providers.js';
import { scrubLines, scrubValue } from '../secrets/scrub.js';
import { pathsOf } from '../sharing/places.js';
import type { SharedPaths } from '../sharing/shared-paths.js';
import type { Seed } from '../sharing/sharing.js';
import { type Document, formatOf, merge, pick } from './documents.js';
import { type AgentProfile, fileOf, keysOf, type Part } from './profiles.js';
import { shield, shieldField } from './shield.js';

/** The person's settings for an agent, with stand-ins for the models' keys and without other secrets. */
export async function agentSettings(agent: AgentProfile, keys: ModelKeys, paths: SharedPaths): Promise<Seed[]> {
  const seeds = (agent.settings ?? []).flatMap((part) =>
    pathsOf(fileOf(part)).map(async (path) => {
      const original = readSmallFile(path);
      const seed = original === undefined ? undefined : await seedFrom(path, original, part, agent, keys);
      return seed ? [{ ...seed, at: paths.inSandbox(path), owner: agent.name }] : [];
    }),
  );
  return (await Promise.all(seeds)).flat();
}

async function seedFrom(
  path: string,
  original: string,
  part: Part,
  agent: AgentProfile,
  keys: ModelKeys,
): Promise<Omit<Seed, 'at' | 'owner'> | undefined> {
  if (path.endsWith('.md')) return { text: original };
  const format = await formatOf(path);
  if (!format) return seedFromLines(original, keys);
  // What can't be read can't be cleared of secrets, and the agent would refuse it too.
  const document = format.parse(original);
  if (!document) return undefined;
  const shielded = shield(pick(document, keysOf(part)), keys, providerNamed(agent.provider));
  const safe = scrubValue(shielded) as Document;
  return {
    text: format.write(safe),
    isScrubbed: !isDeepStrictEqual(safe, shielded),
    merge: (base, own) => format.write(merge(format.parse(base), format.parse(own), safe) as Document),
  };
}

/** For a file such as `.env`. */
function seedFromLines(original: string, keys: ModelKeys): Pick<Seed, 'text' | 'isScrubbed'> {
  const shielded: string[] = [];
  const rest = original.replace(/^\uFEFF?(?:export )?(\w+)=["']?([^\s"']+).*\r?\n?/gm, (line, name, value) => {
    const replacement = shieldField(name, value, keys);
    if (replacement !== value) shielded.push(`${name}=${replacement}\n`);
    return replacement === value ? line : '';
  });
  const safe = scrubLines(rest, () => false);
  return { text: shielded.join('') + safe, isScrubbed: safe !== rest };
}
