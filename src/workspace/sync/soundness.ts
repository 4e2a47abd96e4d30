// What a workspace must be like as a whole, before it is pushed and once it is pulled.

import type { StoredAccessConfig } from '../../fs/policy/access-config.js';
import type { Store } from '../../fs/store/store.js';
import { CONFIG, FIRST_PROJECT_INO, HAS_ORIGINALS_KEY } from '../../fs/store/tables.js';
import { checkContents } from '../fsck/contents.js';
import { Inspection } from '../fsck/inspection.js';
import { checkOriginals } from '../fsck/originals.js';
import { TreeCheck } from '../fsck/tree.js';

type Fields = Readonly<Record<string, unknown>> | null;

/** With room left to count on. */
export const isCounter = (value: unknown): boolean =>
  Number.isInteger(value) && (value as number) >= 0 && (value as number) < FIRST_PROJECT_INO / 2;

const isListOf = (value: unknown, fits: (item: Fields) => boolean): boolean =>
  Array.isArray(value) && value.every(fits);

/** The settings that travel, with what each must be like. The others hold paths and secrets of this machine. */
export const SYNCED_SETTINGS = new Map<string, (value: Fields) => boolean>([
  ['version', isCounter],
  ['epoch', (epoch) => isCounter(epoch?.id) && isCounter(epoch?.nextIno)],
  ['next_ino', isCounter],
  // Nothing here could end another machine's direct run.
  [
    'terms',
    (accessConfig) => Object(accessConfig) === accessConfig && !(accessConfig as StoredAccessConfig).hasDirectRun,
  ],
  ['quotas', (quotas) => isListOf(quotas, (quota) => typeof quota?.prefix === 'string')],
  ['is_frozen', () => true],
  ['direct-periods', (periods) => isListOf(periods, (period) => isListOf(period, Number.isFinite))],
  [HAS_ORIGINALS_KEY, () => true],
]);

/** The first thing that would make the workspace unusable or lose a file. Only inside a transaction. */
export async function findHarm(store: Store, readsContents: boolean): Promise<string | undefined> {
  for (const [key, fits] of SYNCED_SETTINGS) {
    const value = await store.setting<Fields>(key);
    if (value !== undefined && !fits(value)) return `its setting ${key} is malformed`;
  }
  // A new workspace has taken its remote's, which the store doesn't know yet.
  const chunkSize = Number((await store.rows.get(CONFIG, 'chunk_size'))?.value);
  const inspection = new Inspection(store, false, undefined, chunkSize);
  const tree = new TreeCheck(inspection);
  await tree.run();
  if (readsContents) await checkContents(inspection, tree);
  if (readsContents && !inspection.firstHarm) await checkOriginals(inspection);
  const { firstHarm } = inspection;
  return firstHarm && `${firstHarm.path} ${firstHarm.what}`;
}
