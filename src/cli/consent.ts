import { SluiceError } from '../base/errors.js';
import type { Change } from '../review/diff/change.js';
import { foldFor, summarize, tally } from './terminal/changes.js';
import { confirm } from './terminal/interaction.js';
import { notice } from './terminal/output.js';

/** Shows the changes and the remarks on them, and asks. Rejects unless the answer is yes. */
export async function askAbout(
  question: string,
  changes: readonly Change[],
  remarks: readonly string[],
  project: string | undefined,
): Promise<void> {
  notice(tally(changes), summarize(await foldFor(process.stderr, changes, project)));
  for (const remark of remarks) notice(remark);
  if (!(await confirm(question))) throw new SluiceError('declined', 'Nothing was done.');
}
