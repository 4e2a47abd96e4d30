import { shortList } from '../../../base/errors.js';
import type { Change } from '../../../review/diff/change.js';
import type { Comparing, Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { choosePaths } from '../../path-arguments.js';
import type { Selection } from '../../syntax/define.js';
import { changeLine, describeIgnored, foldFor } from '../../terminal/changes.js';
import { colours } from '../../terminal/colours.js';
import { printableName } from '../../terminal/escape.js';
import { notice, print, printJsonArray, printLines, write } from '../../terminal/output.js';
import { readablePatch } from '../../terminal/patch.js';
import { count } from '../../terminal/words.js';

const STATUS_COLOURS = { added: colours.green, modified: colours.yellow, deleted: colours.red };
const OMISSIONS = {
  git: 'in .git',
  'empty-directory': 'empty directories',
  special: 'special files',
  unavailable: 'earlier contents no longer available',
  'too-large': 'too large',
};
const OMISSIONS_NAMED = 3;
const STAT_NAME_WIDTH = 60;

interface Options {
  patch?: boolean;
  stat?: boolean;
  json?: boolean;
  ignored?: boolean;
  from?: string;
  to?: string;
}

export function diff(selection: Selection, options: Options): Promise<void> {
  return withWorkspace(findWorkspace(selection.workspace), async (workspace) => {
    const { from, to, ignored } = options;
    const paths = await choosePaths(workspace, selection.paths, { mustMatch: false, from, to });
    const chosen = { from, to, ignored, paths };
    const review = await workspace.review(chosen);
    await printChanges(workspace, chosen, review.changes, options);
    if (review.ignored.length > 0)
      notice(`Left out: ${await describeIgnored(review.ignored, workspace.base)}. Add --ignored to see them.`);
  });
}

async function printChanges(
  workspace: Workspace,
  chosen: Comparing,
  changes: readonly Change[],
  options: Options,
): Promise<void> {
  if (options.patch) return printPatch(workspace, chosen);
  if (options.stat) return printStat(workspace, chosen, changes.length);
  if (options.json) return printJsonArray(changes);
  if (changes.length === 0) return print('No changes');
  const rows = await foldFor(process.stdout, changes, workspace.base, chosen.paths);
  return printLines(rows.map((row) => STATUS_COLOURS[row.status](changeLine(row))));
}

async function printPatch(workspace: Workspace, chosen: Comparing): Promise<void> {
  const omitted = new Map<keyof typeof OMISSIONS, string[]>();
  const patch = workspace.patch({
    ...chosen,
    onOmitted: (path, reason) => omitted.get(reason)?.push(path) ?? omitted.set(reason, [path]),
  });
  if (process.stdout.isTTY) await printLines(readablePatch(patch));
  else for await (const piece of patch) await write(piece);

  for (const [reason, left] of omitted) {
    const named = shortList(left.map(printableName), OMISSIONS_NAMED);
    notice(`Left out of the patch (${OMISSIONS[reason]}): ${named}`);
  }
}

async function printStat(workspace: Workspace, chosen: Comparing, others: number): Promise<void> {
  const files = await workspace.diffStat(chosen);
  if (files.length === 0) {
    return print(others === 0 ? 'No changes' : `No lines changed; sluice diff lists ${count(others, 'other change')}`);
  }
  const longest = files.reduce((length, { path }) => Math.max(length, printableName(path).length), 0);
  const lines = files.map(({ path, added, removed, binary }) => {
    const amount = binary ? 'binary' : `${colours.green(`+${added}`)} ${colours.red(`-${removed}`)}`;
    return `${printableName(path).padEnd(Math.min(longest, STAT_NAME_WIDTH))} | ${amount}`;
  });
  const total = (side: 'added' | 'removed') =>
    count(
      files.reduce((sum, file) => sum + file[side], 0),
      'line',
    );
  const totals = `${count(files.length, 'file')} changed, ${total('added')} added, ${total('removed')} removed`;
  return printLines([...lines, totals]);
}
