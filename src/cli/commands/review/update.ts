import { SluiceError } from '../../../base/errors.js';
import { UpdateRefused } from '../../../review/apply/refusal.js';
import type { UpdateOptions } from '../../../review/update/update.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { learnProject, withWorkspace, workspaceWord } from '../../open.js';
import { showActivity } from '../../terminal/activity.js';
import { printable, printableName } from '../../terminal/escape.js';
import { notice, print, printLines } from '../../terminal/output.js';
import { describeResolved, describeUnpinned, describeUpdate } from '../../terminal/updates.js';
import { count } from '../../terminal/words.js';

export async function update(reference: string | undefined, options: UpdateOptions): Promise<void> {
  await learnProject(findWorkspace(reference, { unique: true }));
  const entry = findWorkspace(reference, { unique: true, ofThisProject: true });
  const name = workspaceWord(entry);
  return withWorkspace(entry, async (workspace) => {
    showActivity('Updating');
    const result = await workspace.update(options).catch((error) => {
      throw error instanceof UpdateRefused ? withCures(error, name) : error;
    });
    if (result.outcome === 'updated') {
      await printLines(result.settled.map((conflict) => printable(describeResolved(conflict, options.conflicts))));
      if (result.unpinned.length > 0) notice(describeUnpinned(result.unpinned));
    }
    await print(printable(describeUpdate(result, entry.id, name)));
  });
}

function withCures({ code, conflicts }: UpdateRefused, name: string): SluiceError {
  const described = conflicts.map(({ path, reason }) => `${printableName(path.slice(1))} ${reason}`);
  const isOne = described.length === 1;
  return new SluiceError(
    code,
    `${isOne ? described[0] : `${count(described.length, 'path')} can't be merged`}. Nothing was updated.`,
    ...(isOne ? [] : described),
    `Settle ${isOne ? 'it' : 'them'}: sluice update ${name} --conflicts markers|ours|theirs (ours is your side)`,
  );
}
