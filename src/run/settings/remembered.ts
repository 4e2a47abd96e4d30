// The network, paths and limits that a workspace keeps from run to run. Snapshots don't cover them, and they don't sync.
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { errorMessage } from '../../base/errors.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import type { RunOptions } from '../options.js';
import { keysOf, pick, REMEMBERED_KEYS, type Remembered, stack } from './layers.js';
import { isSealed, seal } from './trust-records.js';

const KEY = 'run-settings';

export interface Memory {
  /** What this person's Sluice stored, for this project. */
  readonly own: Remembered;
  /** What came with the file. It is kept apart, so that a later run's seal never covers it. */
  readonly foreign: Remembered;
}

export const NO_MEMORY: Memory = { own: {}, foreign: {} };

const isText = (value: unknown): boolean => typeof value === 'string';
const isAmount = (value: unknown): boolean => typeof value === 'number' && value > 0;
const listOf = (fits: (item: unknown) => boolean) => (value: unknown) => Array.isArray(value) && value.every(fits);

const FITS: Record<keyof Remembered, (value: unknown) => boolean> = {
  net: (net) => net === 'proxy' || net === 'host' || net === 'none',
  allowHosts: listOf(isText),
  publish: listOf((port) => isText(port) || isAmount(port)),
  allow: listOf(isText),
  read: listOf(isText),
  defaultAllows: (value) => typeof value === 'boolean',
  memory: isAmount,
  cpus: isAmount,
  pids: isAmount,
  timeoutMs: isAmount,
};

/** A stranger's file can hold anything. */
function wellFormed(value: unknown): Remembered {
  const fields: Remembered = Object(value);
  return pick(
    fields,
    REMEMBERED_KEYS.filter((key) => FITS[key](fields[key])),
  );
}

export const recall = (local: LocalWorkspace): Promise<Memory> => local.read(() => load(local));

/** Keeps the given network, paths and limits for later runs. Call it once the run has passed its checks. */
export async function remember(local: LocalWorkspace, given: RunOptions): Promise<void> {
  const real = (paths: readonly string[] | undefined) => paths?.map((path) => realPathOfFuture(resolve(path)));
  const fresh = stack(wellFormed({ ...given, allow: real(given.allow), read: real(given.read) }));
  if (!given.reset && keysOf(fresh).length === 0) return;
  const changed = async (): Promise<Memory | undefined> => {
    const before = await load(local);
    const { own, foreign } = given.reset ? NO_MEMORY : before;
    const after = { own: stack(fresh, own), foreign };
    return isDeepStrictEqual(after, before) ? undefined : after;
  };
  if (!(await local.read(changed))) return;
  await local.write(async () => {
    const memory = await changed();
    if (memory) await save(local, memory, given.onNotice);
  });
}

async function load({ store, base }: LocalWorkspace): Promise<Memory> {
  const stored = await store.setting<Partial<Record<keyof Memory | 'seal', unknown>> | null>(KEY);
  if (!stored) return NO_MEMORY;
  const [own, foreign] = [wellFormed(stored.own), wellFormed(stored.foreign)];
  return isSealed([base, own], stored.seal) ? { own, foreign } : { own: {}, foreign: stack(own, foreign) };
}

async function save({ store, base }: LocalWorkspace, memory: Memory, notice: RunOptions['onNotice']): Promise<void> {
  if (isDeepStrictEqual(memory, NO_MEMORY)) return store.saveSetting(KEY, undefined);
  let mark: string | undefined;
  try {
    mark = seal([base, wellFormed(memory.own)]);
  } catch (error) {
    notice?.(`${errorMessage(error)} Later runs keep only the settings that narrow the sandbox.`);
  }
  await store.saveSetting(KEY, { ...memory, seal: mark });
}
