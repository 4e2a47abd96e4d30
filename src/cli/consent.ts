import { isDeepStrictEqual } from 'node:util';
import type { Change } from '../review/change.js';
import { changedSinceShown } from '../review/refusal.js';
import { SluiceError } from '../vfs/errors.js';
import { foldFor, summarize, tally } from './terminal/changes.js';
import { confirm } from './terminal/interaction.js';
import { notice } from './terminal/output.js';

/** Shows the changes and asks. Rejects unless the answer is yes and the list is still the one that was shown. */
export async function askAbout(
  question: string,
  list: () => Promise<Change[]>,
  warn: (shown: Change[]) => Promise<void> = async () => {},
  project?: string,
): Promise<void> {
  const shown = await list();
  if (shown.length === 0) return;
  notice(tally(shown), summarize(await foldFor(process.stderr, shown, project)));
  await warn(shown);
  if (!(await confirm(question))) throw new SluiceError('declined', 'Nothing was done.');
  if (isDeepStrictEqual(await list(), shown)) return;
  throw changedSinceShown();
}
