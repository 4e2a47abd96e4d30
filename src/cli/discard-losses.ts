// Discarding some paths can lose more than their lines in a summary suggest.

import type { Change } from '../review/change.js';
import type { Workspace } from '../sdk/workspace.js';
import { shortList } from '../vfs/errors.js';
import { ancestorsOf } from '../vfs/paths.js';
import { pathWord } from './path-arguments.js';
import { printableName } from './terminal/escape.js';
import { count } from './terminal/words.js';

const FILES_NAMED = 5;
/** How many earlier names of one file are looked at. */
const MAX_FORMER_NAMES = 32;

/** Names the files that have no other copy, and those whose old name would stay deleted. */
export async function describeLosses(workspace: Workspace, chosen: readonly Change[]): Promise<string[]> {
  const files = chosen.filter(({ status, type }) => status !== 'deleted' && type !== 'directory');
  if (files.length === 0) return [];
  const added = files.filter(({ status }) => status === 'added').map(({ path }) => printableName(path));
  const lines =
    added.length === 0 ? [] : [`Lost for good, being only in the workspace: ${shortList(added, FILES_NAMED)}`];

  const halves = await halfRenames(workspace, files, new Set(chosen.map(({ path }) => path)));
  for (const { from, to } of halves.slice(0, FILES_NAMED)) {
    lines.push(
      `${printableName(to)} was renamed from ${printableName(from)}, which stays deleted: an apply would leave neither.`,
      `  To get it back, also discard ${pathWord(from, workspace.base)}`,
    );
  }
  if (halves.length > FILES_NAMED) lines.push(`The same goes for ${count(halves.length - FILES_NAMED, 'other file')}.`);
  return lines;
}

async function halfRenames(
  workspace: Workspace,
  files: readonly Change[],
  chosen: ReadonlySet<string>,
): Promise<{ from: string; to: string }[]> {
  const staying = (await workspace.changes()).filter(({ status, path }) => status === 'deleted' && !chosen.has(path));
  if (staying.length === 0) return [];
  const deleted = new Set(staying.map(({ path }) => path));
  const sources = new Map<string, string[]>();
  for await (const { path, to, outcome } of workspace.events({ op: 'rename' })) {
    if (outcome !== 'ok' || path === null || typeof to !== 'string') continue;
    const known = sources.get(to) ?? [];
    if (known.length < MAX_FORMER_NAMES) sources.set(to, [...known, path]);
  }
  return files.flatMap(({ path: to }) => {
    const from = formerNames(to, sources).find((name) => deleted.has(name));
    return from === undefined ? [] : { from, to };
  });
}

/** A file also gets a new name when a directory above it does. */
function formerNames(path: string, sources: ReadonlyMap<string, readonly string[]>): string[] {
  const names = new Set([path]);
  for (const name of names) {
    for (const moved of [name, ...ancestorsOf(name)]) {
      for (const source of sources.get(moved) ?? []) {
        if (names.size <= MAX_FORMER_NAMES) names.add(source + name.slice(moved.length));
      }
    }
  }
  return [...names];
}
