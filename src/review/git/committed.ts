// A commit can hold files that the workspace no longer shows, or that were not chosen. A checkout of it writes them.
import { Readable } from 'node:stream';
import { childPath } from '../../base/paths.js';
import { GITLINK } from '../../fs/overlay/git/git-index.js';
import { records } from '../../platform/git.js';
import type { Objection } from '../apply/refusal.js';
import type { Difference, Version } from '../diff/change.js';
import { objectIds } from './scratch.js';
import type { RepositorySides } from './sides.js';
import { findUntrusted } from './trust.js';

/** What needs trust among the files that these commits add or change, since they parted from the project's HEAD. */
export async function findUntrustedInCommits(
  sides: RepositorySides,
  tips: Iterable<string | undefined>,
): Promise<Objection[]> {
  const found: Objection[] = [];
  for (const tip of new Set(objectIds(tips))) {
    for (const { path, reason } of await findUntrusted(await committedFiles(sides, tip), sides.comparison.host))
      found.push({ path, reason: `${reason}, in a commit` });
  }
  return found;
}

async function committedFiles(
  { checkout, host, workspace, scratch }: RepositorySides,
  tip: string,
): Promise<Difference[]> {
  if (!checkout) return [];
  await scratch.addOwnObjects();
  const { git } = workspace;
  const known = objectIds(host.refs.values()).map((id) => `^${id}\n`);
  if ((await git.ask(['rev-list', '-1', '--stdin'], `${tip}\n${known.join('')}`)) === '') return [];
  const start = (host.commit && (await git.ask(['merge-base', host.commit, tip]))) || (await git.ask(['mktree']));
  const fields = records(await git.git(['diff-tree', '-r', '-z', '--no-renames', start as string, tip]));
  const changes = fields.flatMap((line, at) =>
    at % 2 === 0 ? { name: fields[at + 1] as string, sides: line.slice(1).split(' ') } : [],
  );
  const ids = changes.flatMap(({ sides }) => sides.slice(2, 4)).map((id) => `${id}\n`);
  const sizes = records(await git.git(['cat-file', '--batch-check=%(objectsize)'], ids.join('')), '\n');
  const versionAt = (change: number, side: 0 | 1): Version | undefined => {
    const { sides } = changes[change] as (typeof changes)[number];
    const [mode, id] = [Number.parseInt(sides[side] as string, 8), sides[side + 2] as string];
    if (mode === 0 || mode === GITLINK) return undefined;
    const content = async (): Promise<Readable> => Readable.from([await git.git(['cat-file', 'blob', id])]);
    // One that a partial clone lacks counts as too large to check.
    const size = Number(sizes[2 * change + side]);
    return { mode, size: Number.isNaN(size) ? Infinity : size, content };
  };
  return changes.map(({ name }, at) => ({
    path: childPath(checkout.root, name),
    before: versionAt(at, 0),
    after: versionAt(at, 1),
  }));
}
