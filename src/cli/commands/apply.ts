import { ApplyRefused } from '../../review/refusal.js';
import type { Workspace } from '../../sdk/workspace.js';
import { SluiceError } from '../../vfs/errors.js';
import { findWorkspace } from '../../workspace/catalog.js';
import { askAbout } from '../consent.js';
import { learnProject, withWorkspace, workspaceWord } from '../open.js';
import { choosePaths, pathWord } from '../path-arguments.js';
import { interruption } from '../signals.js';
import type { Selection } from '../syntax/define.js';
import { changeLine, tally } from '../terminal/changes.js';
import { printable, printableName } from '../terminal/escape.js';
import { canAsk, withProgress } from '../terminal/interaction.js';
import { notice, print, printLines } from '../terminal/output.js';
import { count } from '../terminal/words.js';

const RECOVERED = 'An earlier apply had been interrupted, and was undone first.';

interface Options {
  yes?: boolean;
  dryRun?: boolean;
  trust?: boolean;
  abort?: boolean;
}

export async function apply(selection: Selection, options: Options): Promise<void> {
  if (options.abort && selection.paths.length > 0) {
    throw new SluiceError('usage', '--abort undoes the whole of an interrupted apply.', 'Leave the paths out.');
  }
  await learnProject(findWorkspace(selection.workspace, { unique: true }));
  const entry = findWorkspace(selection.workspace, { unique: true, ofThisProject: true });
  return withWorkspace(entry, async (workspace) => {
    if (options.abort) {
      return print((await workspace.rollBackApply()) ? 'Undid the interrupted apply' : 'No apply was interrupted');
    }
    // Until then the changes can't be listed, neither to choose paths nor to ask.
    if (!options.dryRun && (await workspace.status()).hasInterruptedApply && (await workspace.rollBackApply()))
      notice(RECOVERED);
    try {
      await applyChosen(workspace, await choosePaths(workspace, selection.paths, { mustMatch: true }), options);
    } catch (error) {
      throw error instanceof ApplyRefused ? withCures(error, workspaceWord(entry), workspace.base, selection) : error;
    }
  });
}

async function applyChosen(workspace: Workspace, paths: string[] | undefined, options: Options): Promise<void> {
  const { trust, dryRun } = options;
  if (!options.yes && !dryRun && canAsk()) {
    const plan = async () => (await workspace.apply({ paths, trust, dryRun: true })).applied;
    await askAbout(`Apply to ${printable(workspace.base ?? '')}?`, plan);
  }
  const signal = dryRun ? undefined : interruption({ mustFinish: true });
  const { applied, merged, skipped, recovered } = await withProgress('Applying', (onProgress) =>
    workspace.apply({ paths, trust, dryRun, onProgress, signal }),
  );
  if (recovered) notice(RECOVERED);
  for (const { path, reason } of skipped) notice(`Skipped ${printableName(path)}: ${reason}`);
  if (dryRun) await printLines(applied.map(changeLine));
  await printLines(merged.map((path) => `${dryRun ? 'Would merge' : 'Merged'} your edits in ${printableName(path)}`));
  if (applied.length === 0) return print(skipped.length === 0 ? 'No changes' : 'Nothing to apply');
  return print(`${dryRun ? 'Would apply' : 'Applied'} ${tally(applied)} to ${workspace.base}`);
}

function withCures(refusal: ApplyRefused, name: string, base: string | undefined, selection: Selection): SluiceError {
  const needingTrust = refusal.untrusted.map(({ path, reason }) => ({ path, reason: `needs --trust (${reason})` }));
  const obstacles = [...refusal.conflicts, ...needingTrust];
  const [first] = obstacles;
  if (!first) return refusal;
  const described = obstacles.map(({ path, reason }) => `${printableName(path.slice(1))} ${reason}`);
  const isOne = obstacles.length === 1;
  const path = pathWord(first.path, base);
  const cures = isOne ? [] : [...described];
  if (refusal.conflicts.length > 0) {
    cures.push(`${isOne ? 'See it:       ' : 'See one:      '} sluice diff ${name} -p -- ${path}`);
  }
  cures.push(`${isOne ? 'Drop this one:' : 'Drop one:     '} sluice discard ${name} -- ${path}`);
  const [untrusted] = refusal.untrusted;
  if (untrusted) {
    // A patch leaves .git out, so `diff` can't show this.
    const chosen = selection.paths.length > 0 ? ' -- PATH...' : '';
    cures.push(`Read it:       sluice run --session ${name} -- cat -v -- ${pathWord(untrusted.path, base)}`);
    cures.push(`Accept it:     sluice apply ${name} --trust${chosen}`);
  }
  const cause = isOne ? described[0] : `${count(obstacles.length, 'path')} can't be applied`;
  return new SluiceError(refusal.code, `${cause}. Nothing was applied.`, ...cures);
}
