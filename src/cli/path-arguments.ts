// A PATH argument is relative to the current directory, or as `diff` prints it, or a host path in the project.
import { posix } from 'node:path';
import { SluiceError } from '../base/errors.js';
import { ancestorsOf, canonicalPath, isWithin, OUTSIDE, OUTSIDE_GIT } from '../base/paths.js';
import { underWorkspace } from '../fs/policy/policy.js';
import type { Comparing, Workspace } from '../sdk/node/workspace.js';
import { parseName, printableName, shellWord } from './terminal/escape.js';

/** The workspace paths that an argument could mean, likeliest first. */
export function meaningsOf(argument: string, base: string | undefined, cwd: string = process.cwd()): string[] {
  if (argument === '') throw new SluiceError('usage', 'A path is empty.', 'Use / for the whole project.');
  const root = base ?? '/';
  const start = base !== undefined && isWithin(cwd, base) ? cwd : root;
  const meanings = [argument, parseName(argument)].flatMap((text) => {
    const onHost = posix.resolve(start, text);
    const inProject = isWithin(onHost, root) ? [canonicalPath(onHost.slice(root.length))] : [];
    return text.startsWith('/') ? [...inProject, canonicalPath(text)] : inProject;
  });
  if (meanings.length > 0) return [...new Set(meanings)];
  throw new SluiceError('outside-project', `${argument} is outside the project, ${root}.`, 'Give a path inside it.');
}

/** `/a` for `/workspace/a`, as agents and policies spell it. Nothing for an argument that is spelled otherwise. */
export function withoutWorkspaceRoot(argument: string): string | undefined {
  const root = underWorkspace('/');
  const path = posix.normalize(argument);
  return isWithin(path, root) ? canonicalPath(path.slice(root.length)) : undefined;
}

/** The workspace paths that the arguments choose, or nothing for all. With `mustMatch`, each has to hold a change. */
export async function choosePaths(
  workspace: Workspace,
  args: readonly string[],
  { mustMatch, from, to }: { mustMatch: boolean } & Pick<Comparing, 'from' | 'to'>,
): Promise<string[] | undefined> {
  if (args.length === 0) return undefined;
  const choices = args.map((argument) => ({ argument, meanings: meaningsOf(argument, workspace.base) }));
  const changes = await workspace.changes({
    from,
    to,
    ignored: true,
    paths: choices.flatMap(({ meanings }) => meanings),
  });
  const names = changes.flatMap(({ path }) =>
    isWithin(path, OUTSIDE_GIT) ? [path, path.slice(OUTSIDE.length)] : path,
  );
  const changed = new Set(names.flatMap((path) => [path, ...ancestorsOf(path), '/']));

  return choices.map(({ argument, meanings }) => {
    const matching = meanings.filter((path) => changed.has(path));
    if (matching.length > 1) {
      const cures = matching.map((path) => `For ${printableName(path)}, write ${pathWord(path, workspace.base)}`);
      throw new SluiceError('ambiguous-path', `${argument} could mean more than one change.`, ...cures);
    }
    if (matching.length === 0 && mustMatch) {
      const cure = 'Check it against what `sluice diff` lists.';
      throw new SluiceError('no-such-change', `No change is at or below ${argument}. Nothing was done.`, cure);
    }
    return matching[0] ?? (meanings[0] as string);
  });
}

/** How a suggested command names a workspace path, from the current directory. */
export function pathWord(path: string, base: string | undefined): string {
  const cwd = process.cwd();
  const from = base !== undefined && isWithin(cwd, base) ? canonicalPath(cwd.slice(base.length)) : '/';
  return shellWord(printableName(posix.relative(from, path) || '.'));
}
