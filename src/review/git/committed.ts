// A commit can hold files that the workspace no longer shows, or that were not chosen. A checkout of it writes them.
import { Readable } from 'node:stream';
import { childPath } from '../../base/paths.js';
import { GITLINK } from '../../fs/overlay/git/git-index.js';
import { records } from '../../platform/git.js';
import type { Objection } from '../apply/refusal.js';
import type { Difference, Version } from '../diff/change.js';
import { objectIds, type TreeEntry } from './scratch.js';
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
  const changes = await git.differences(host.commit && (await git.ask(['merge-base', host.commit, tip])), tip);
  const ids = [...changes.values()].flatMap(({ before, after }) => objectIds([before?.id, after?.id]));
  const listed = await git.git(['cat-file', '--batch-check=%(objectsize)'], ids.map((id) => `${id}\n`).join(''));
  // A blob that a partial clone lacks has no size, and counts as too large to check.
  const sizes = new Map(
    records(listed, '\n').map((size, at) => [ids[at], /^\d+$/.test(size) ? Number(size) : Infinity]),
  );
  const versionOf = (entry: TreeEntry | undefined): Version | undefined => {
    if (!entry || entry.mode === GITLINK) return undefined;
    const content = async (): Promise<Readable> => Readable.from([await git.git(['cat-file', 'blob', entry.id])]);
    return { mode: entry.mode, size: sizes.get(entry.id) as number, content };
  };
  return [...changes].map(([name, { before, after }]) => ({
    path: childPath(checkout.root, name),
    before: versionOf(before),
    after: versionOf(after),
  }));
}
