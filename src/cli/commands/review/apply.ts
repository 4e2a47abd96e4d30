import { isDeepStrictEqual } from 'node:util';
import { SluiceError } from '../../../base/errors.js';
import { baseName, OUTSIDE_GIT, parentPath } from '../../../base/paths.js';
import type { ApplyOptions, ApplyResult } from '../../../review/apply/apply.js';
import { UNDO_LIMIT } from '../../../review/apply/record.js';
import { ApplyRefused, changedSinceShown } from '../../../review/apply/refusal.js';
import type { Resolution } from '../../../review/diff/merge.js';
import type { DivergedRepository } from '../../../review/git/arrival.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { askAbout } from '../../consent.js';
import { learnProject, withWorkspace, workspaceWord } from '../../open.js';
import { choosePaths, pathWord } from '../../path-arguments.js';
import { interruption } from '../../signals.js';
import type { Selection } from '../../syntax/define.js';
import { showActivity } from '../../terminal/activity.js';
import { changeLine, describeIgnored, foldFor, tally } from '../../terminal/changes.js';
import { printable, printableName, shellWord } from '../../terminal/escape.js';
import { canAsk, withProgress } from '../../terminal/interaction.js';
import { notice, print, printLines } from '../../terminal/output.js';
import { describeResolved } from '../../terminal/updates.js';
import { count } from '../../terminal/words.js';
import { pickChanges } from './apply-picking.js';

const RECOVERED = 'An earlier apply had been interrupted, and was undone first.';
const REFS_NAMED = 20;

interface Options {
  yes?: boolean;
  dryRun?: boolean;
  trust?: boolean;
  abort?: boolean;
  undo?: boolean;
  interactive?: boolean;
  ignored?: boolean;
  branch?: string;
  digest?: string;
  conflicts?: Resolution | undefined;
}

export async function apply(selection: Selection, options: Options): Promise<void> {
  if (options.abort && selection.paths.length > 0) {
    throw new SluiceError('usage', '--abort undoes the whole of an interrupted apply.', 'Leave the paths out.');
  }
  if (options.undo && selection.paths.length > 0)
    throw new SluiceError('usage', '--undo takes back the whole of the last apply.', 'Leave the paths out.');
  await learnProject(findWorkspace(selection.workspace, { unique: true }));
  const entry = findWorkspace(selection.workspace, { unique: true, ofThisProject: true });
  return withWorkspace(entry, async (workspace) => {
    if (options.abort) {
      return print((await workspace.rollBackApply()) ? 'Undid the interrupted apply' : 'No apply was interrupted');
    }
    // The changes can't be listed until an interrupted apply has been rolled back.
    if (!options.dryRun && (await workspace.status()).hasInterruptedApply && (await workspace.rollBackApply()))
      notice(RECOVERED);
    if (options.undo) return undo(workspace, options);
    try {
      await applyChosen(workspace, await choosePaths(workspace, selection.paths, { mustMatch: true }), options);
    } catch (error) {
      throw error instanceof ApplyRefused
        ? withCures(error, workspaceWord(entry), workspace.base, selection, options)
        : error;
    }
  });
}

async function applyChosen(workspace: Workspace, given: string[] | undefined, options: Options): Promise<void> {
  const { trust, dryRun, conflicts, interactive, ignored, branch } = options;
  const { base } = workspace;
  let wanted: ApplyOptions = { paths: given, trust, conflicts, ignored, branch, digest: options.digest };
  const shown = new Set<string>();
  if (interactive) {
    const picked = await pickChanges(workspace, wanted);
    if (!picked) return print('Nothing was chosen');
    wanted = picked;
  } else if (!options.yes && !dryRun && canAsk()) {
    showActivity('Comparing');
    const planned = await workspace.apply({ ...wanted, dryRun: true });
    for (const line of await remarks(planned, workspace, options)) shown.add(line);
    const question = branch === undefined ? `Apply to ${base}?` : `Put this on the new branch ${branch}?`;
    if (planned.applied.length + planned.branches.length > 0)
      await askAbout(printable(question), planned.applied, [...shown], base);
    else shown.clear();
    wanted = { ...wanted, digest: planned.digest };
  }
  const signal = dryRun ? undefined : interruption({ mustFinish: true });
  showActivity('Applying');
  const result = await withProgress('Applying', (onProgress) =>
    workspace.apply({ ...wanted, dryRun, onProgress, signal }),
  );
  const { applied, merged, skipped, settled, diverged, branches } = result;
  if (result.recovered) notice(RECOVERED);
  for (const { path, reason } of skipped) notice(`Skipped ${printableName(path)}: ${reason}`);
  if (dryRun) await printLines((await foldFor(process.stdout, applied, base, given)).map(changeLine));
  const conflicted = new Set(settled.map(({ path }) => path));
  const clean = merged.filter((path) => !conflicted.has(path));
  await printLines(clean.map((path) => `${dryRun ? 'Would merge' : 'Merged'} your edits in ${printableName(path)}`));
  await printLines((await remarks(result, workspace, options)).filter((line) => !shown.has(line)).map(printable));
  if (dryRun && applied.length + branches.length > 0) notice(`To apply just this, add: --digest ${result.digest}`);
  if (branches.length > 0) return printLines(describeBranches(result, workspace, dryRun).map(printable));
  if (applied.length > 0) return print(`${dryRun ? 'Would apply' : 'Applied'} ${tally(applied)} to ${base}`);
  return print(
    skipped.length + settled.length + diverged.length + result.ignored.length === 0 ? 'No changes' : 'Nothing to apply',
  );
}

/** What a person would not expect from the list of changes alone. */
async function remarks(result: ApplyResult, { base }: Workspace, { conflicts }: Options): Promise<string[]> {
  const { settled, diverged, headMoves, branches, ignored, canUndo } = result;
  const limit = `${UNDO_LIMIT / 2 ** 20} MiB`;
  return [
    ...settled.map((conflict) => describeResolved(conflict, conflicts)),
    ...diverged.flatMap((repository) => describeDiverged(repository, base)),
    ...headMoves.map(
      ({ path, from, to }) =>
        `This moves your HEAD${path === '/' ? '' : ` in ${printableName(path)}`} from ${from} to ${to}. With --branch NAME your checkout stays as it is.`,
    ),
    ...branches
      .flatMap(({ withYourEdits }) => withYourEdits)
      .map(
        (path) => `The branch has your uncommitted work in ${printableName(path)} too, since the agent built on it.`,
      ),
    ...(ignored.length > 0
      ? [`Left in the workspace: ${await describeIgnored(ignored, base)}. Add --ignored to apply them.`]
      : []),
    ...(canUndo
      ? []
      : [`This apply can't be undone: it replaces or deletes over ${limit}, or the workspace's disk is full.`]),
  ];
}

function describeBranches({ branches }: ApplyResult, { id }: Workspace, dryRun = false): string[] {
  const lines = branches.map(({ name, path, commits, hasUncommitted }) => {
    const last = !hasUncommitted ? '' : `, ${commits > 1 ? 'the last ' : ''}with what was uncommitted`;
    const place = path === '/' ? '' : ` in ${printableName(path)}`;
    return `${dryRun ? 'Would make' : 'Made'} the branch ${name}${place}: ${count(commits, 'new commit')}${last}`;
  });
  return dryRun ? lines : [...lines, `Your checkout is as it was, and ${id} still has its changes.`];
}

function describeDiverged(
  { path, reason, branch, refs, leftOut }: DivergedRepository,
  base: string | undefined,
): string[] {
  const directory = path === OUTSIDE_GIT ? '/' : baseName(path) === '.git' ? parentPath(path) : path;
  const cause =
    reason === 'sparse'
      ? "The workspace's checkout is sparser than yours"
      : `Both sides changed ${printableName(path)}`;
  const git = directory === '/' ? 'git' : `git -C ${pathWord(directory, base)}`;
  const commits = [
    `  The workspace's commits go on the branch ${branch}. Its files arrive as uncommitted edits.`,
    `  See them: ${git} log HEAD..${shellWord(branch ?? '')}`,
    `  To merge them, first commit those edits: ${git} add -A && ${git} commit`,
    `  Then: ${git} merge -X ours ${shellWord(branch ?? '')}`,
  ];
  return [
    `${cause}, so your HEAD, branches and index stay as they are.`,
    ...(branch ? commits : []),
    ...refs.slice(0, REFS_NAMED).map(({ from, to }) => `  Kept ${printableName(from)} as ${printableName(to)}`),
    ...(refs.length > REFS_NAMED ? [`  ... and ${count(refs.length - REFS_NAMED, 'other ref')}`] : []),
    ...leftOut.map((setting) => `  Left out the workspace's ${printableName(setting)}`),
  ];
}

async function undo(workspace: Workspace, { yes, dryRun }: Options): Promise<void> {
  const { base, id } = workspace;
  if (!yes && !dryRun && canAsk()) {
    const planned = await workspace.undoApply({ dryRun: true });
    await askAbout(`Take these back from ${printable(base ?? '')}?`, planned, [], base);
    if (!isDeepStrictEqual(await workspace.undoApply({ dryRun: true }), planned)) throw changedSinceShown();
  }
  const signal = dryRun ? undefined : interruption({ mustFinish: true });
  const undone = await withProgress('Undoing', (onProgress) => workspace.undoApply({ dryRun, onProgress, signal }));
  if (!dryRun) return print(`Took back ${tally(undone)} from ${base}. The changes are in ${id} again.`);
  await printLines((await foldFor(process.stdout, undone, base)).map(changeLine));
  return print(`Would take back ${tally(undone)} from ${base}`);
}

/** The command that was refused. A cure without its options would apply something else, or somewhere else. */
function repeated(name: string, { branch, ignored, trust, conflicts }: Options): string {
  return [
    `sluice apply ${name}`,
    branch !== undefined && `--branch ${shellWord(branch)}`,
    ignored && '--ignored',
    trust && '--trust',
    conflicts && `--conflicts ${conflicts}`,
  ]
    .filter(Boolean)
    .join(' ');
}

function withCures(
  refusal: ApplyRefused,
  name: string,
  base: string | undefined,
  selection: Selection,
  options: Options,
): SluiceError {
  const again = repeated(name, options);
  const chosen = selection.paths.length > 0 ? ` -- ${selection.paths.map(shellWord).join(' ')}` : '';
  const needingTrust = refusal.untrusted.map(({ path, reason }) => ({ path, reason: `needs --trust (${reason})` }));
  const obstacles = [...refusal.conflicts, ...needingTrust];
  const [first] = obstacles;
  if (!first) return refusal;
  const described = obstacles.map(({ path, reason }) => `${printableName(path.slice(1))} ${reason}`);
  const isOne = obstacles.length === 1;
  const path = pathWord(first.path, base);
  const cures = isOne ? [] : [...described];
  const repository = /^.*?\/\.git(?=\/|$)/s.exec(first.path)?.[0];
  const isInState = repository && !/\/(config|hooks\/.*|info\/.*)$/s.test(first.path);
  if (refusal.conflicts.length > 0 && !repository) {
    cures.push(`${isOne ? 'See it:       ' : 'See one:      '} sluice diff ${name} -p -- ${path}`);
  }
  cures.push(
    `${isOne ? 'Drop this one:' : 'Drop one:     '} sluice discard ${name} -- ${isInState ? pathWord(repository, base) : path}`,
  );
  if (refusal.conflicts.length > 0 && !repository && options.branch === undefined)
    cures.push(
      `Settle them:   ${repeated(name, { ...options, conflicts: undefined })} --conflicts markers|ours|theirs${chosen} (ours is your side)`,
    );
  const [untrusted] = refusal.untrusted;
  if (untrusted) {
    // A patch leaves .git out, so `diff` can't show this.
    cures.push(`Read it:       sluice run --session ${name} -- cat -v -- ${pathWord(untrusted.path, base)}`);
    cures.push(`Accept it:     ${again} --trust${chosen}`);
  }
  const cause = isOne ? described[0] : `${count(obstacles.length, 'path')} can't be applied`;
  return new SluiceError(refusal.code, `${cause}. Nothing was applied.`, ...cures);
}
