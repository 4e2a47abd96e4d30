import { createHash } from 'node:crypto';
import { SluiceError } from '../../base/errors.js';
import { parentPath } from '../../base/paths.js';
import { isBinary } from '../../base/text.js';
import { isDirectory, isFile, isSymlink, typeOf } from '../../fs/mode.js';
import type { WorkTree } from '../../platform/git.js';
import { type Difference, readWhole, type Version } from './change.js';
import { findEdits, splitLines } from './line-diff.js';
import { binaryHunk, quoteName, textHunks } from './patch-encoding.js';

export type OmissionReason = 'git' | 'empty-directory' | 'special' | 'unavailable' | 'too-large';

export interface FileStat {
  path: string;
  added: number;
  removed: number;
  /** No lines were counted: a side is binary, is over 8 MiB, or can no longer be had. */
  binary: boolean;
}

/** Larger files are treated as binary, and so are never in memory whole. */
const TEXT_LIMIT = 8 * 2 ** 20;
/** Larger files are left out: git refuses a patch of 1 GiB, and base 85 adds a third. */
const FILE_LIMIT = 512 * 2 ** 20;

/** Every spelling that `git apply` takes for `.git`, and refuses to write. */
const GIT_NAME = /[/\\](\.git|git~1)[. ]*($|[/\\:])/i;

/** A file or link as git sees it. */
interface Blob {
  readonly version: Version;
  readonly id: string;
  /** Absent when binary. */
  readonly text: Buffer | undefined;
}

const NO_TEXT = Buffer.alloc(0);

const fileOrLink = (side: Version | undefined): Version | undefined =>
  isFile(side) || isSymlink(side) ? side : undefined;
const isSpecial = (side: Version | undefined): boolean => side !== undefined && !fileOrLink(side) && !isDirectory(side);
const gitMode = (side: Version): string => (isSymlink(side) ? '120000' : side.mode & 0o100 ? '100755' : '100644');
const bytesOf = (text: string): Buffer => Buffer.from(text, 'latin1');

/**
 * A patch for `git apply`. One file's contents are in memory at a time. Of the permissions git knows only whether a
 * file is executable. Binary changes can't be applied in reverse, and name their contents by
 * the repository's hash. Git reads a patch's paths from the top of the checkout, so they get the project's `prefix`.
 */
export async function* formatPatch(
  differences: readonly Difference[],
  onOmitted: (path: string, reason: OmissionReason) => void,
  { prefix, objectFormat }: Pick<WorkTree, 'prefix' | 'objectFormat'> = { prefix: '', objectFormat: 'sha1' },
): AsyncIterable<Uint8Array> {
  const parents = new Set(differences.map(({ path }) => parentPath(path)));
  const renames = await findRenames(differences.filter((difference) => !reasonToOmit(difference)));
  const renamedAway = new Set(renames.values());

  for (const difference of differences) {
    const { path, before, after } = difference;
    const reason = reasonToOmit(difference);
    if (reason) {
      onOmitted(path, reason);
      continue;
    }
    if (isSpecial(after)) onOmitted(path, 'special');
    if (isDirectory(before) !== isDirectory(after) && !parents.has(path)) onOmitted(path, 'empty-directory');

    const source = renames.get(difference);
    if (source) yield bytesOf(renameHeader(source, difference, prefix));
    if (source || renamedAway.has(difference)) continue;

    const [oldSide, newSide] = [fileOrLink(before), fileOrLink(after)];
    const oldBlob = oldSide && (await readBlob(oldSide, objectFormat));
    const newBlob = newSide && (await readBlob(newSide, objectFormat));
    if ((oldSide && !oldBlob) || (newSide && !newBlob)) {
      onOmitted(path, 'unavailable');
    } else if (oldSide && newSide && typeOf(oldSide) !== typeOf(newSide)) {
      yield* filePatch(prefix + path, oldBlob, undefined);
      yield* filePatch(prefix + path, undefined, newBlob);
    } else {
      yield* filePatch(prefix + path, oldBlob, newBlob);
    }
  }
}

/** Lines added and removed for each path that is or was a file or link, those in a `.git` too. */
export async function diffStat(differences: readonly Difference[]): Promise<FileStat[]> {
  const stats: FileStat[] = [];
  for (const { path, before, after } of differences) {
    if (!fileOrLink(before) && !fileOrLink(after)) continue;
    const oldText = await readText(fileOrLink(before));
    const newText = oldText && (await readText(fileOrLink(after)));
    const stat = { path, added: 0, removed: 0, binary: !newText };
    for (const edit of oldText && newText ? findEdits(splitLines(oldText), splitLines(newText)) : []) {
      stat.added += edit.newEnd - edit.newStart;
      stat.removed += edit.oldEnd - edit.oldStart;
    }
    stats.push(stat);
  }
  return stats;
}

async function readText(side: Version | undefined): Promise<Buffer | undefined> {
  if (!side) return NO_TEXT;
  const bytes = side.size > TEXT_LIMIT ? undefined : await readWhole(side);
  return bytes && !isBinary(bytes) ? bytes : undefined;
}

function reasonToOmit({ path, before, after }: Difference): OmissionReason | undefined {
  // One path that git refuses would make it refuse the whole patch.
  if (GIT_NAME.test(path) || (isSymlink(after) && /\/\.gitmodules$/i.test(path))) return 'git';
  if (isSpecial(before)) return 'special';
  if ([before, after].some((side) => (fileOrLink(side)?.size ?? 0) > FILE_LIMIT)) return 'too-large';
  return undefined;
}

async function readBlob(version: Version, algorithm = 'sha1'): Promise<Blob | undefined> {
  const content = await version.content();
  if (!content) return undefined;
  const hash = createHash(algorithm).update(`blob ${version.size}\0`);
  const kept: Uint8Array[] | undefined = version.size > TEXT_LIMIT ? undefined : [];
  let size = 0;
  for await (const piece of content) {
    size += piece.length;
    if (size > version.size) break;
    hash.update(piece);
    kept?.push(piece);
  }
  // A live run has rewritten the file since it was listed.
  if (size !== version.size) return undefined;
  const bytes = kept && Buffer.concat(kept);
  return { version, id: hash.digest('hex'), text: bytes && !isBinary(bytes) ? bytes : undefined };
}

/** For each added file, a deleted one with the same contents. Only files whose sizes match are read. */
async function findRenames(differences: readonly Difference[]): Promise<Map<Difference, Difference>> {
  const deleted = differences.filter(({ before, after }) => fileOrLink(before)?.size && !fileOrLink(after));
  const added = differences.filter(({ before, after }) => fileOrLink(after)?.size && !fileOrLink(before));
  const deletedSizes = new Set(deleted.map(({ before }) => before?.size));
  const addedSizes = new Set(added.map(({ after }) => after?.size));
  const identify = async (side: Version | undefined, sizes: Set<number | undefined>) => {
    const blob = side && sizes.has(side.size) ? await readBlob(side) : undefined;
    return blob && `${typeOf(blob.version)} ${blob.id}`;
  };

  const sources = new Map<string, Difference[]>();
  // Reversed, so that popping pairs equal files in the order of their paths.
  for (const difference of deleted.reverse()) {
    const identity = await identify(difference.before, addedSizes);
    if (!identity) continue;
    const equals = sources.get(identity) ?? [];
    equals.push(difference);
    sources.set(identity, equals);
  }
  const renames = new Map<Difference, Difference>();
  for (const difference of added) {
    const identity = await identify(difference.after, deletedSizes);
    const source = identity && sources.get(identity)?.pop();
    if (source) renames.set(difference, source);
  }
  return renames;
}

function firstLine(from: string, to: string): string {
  return `diff --git ${quoteName(`a${from}`)} ${quoteName(`b${to}`)}\n`;
}

function modeLines(before: Version | undefined, after: Version | undefined): string {
  if (!before) return after ? `new file mode ${gitMode(after)}\n` : '';
  if (!after) return `deleted file mode ${gitMode(before)}\n`;
  return gitMode(before) === gitMode(after) ? '' : `old mode ${gitMode(before)}\nnew mode ${gitMode(after)}\n`;
}

function renameHeader(from: Difference, to: Difference, prefix: string): string {
  const [oldPath, newPath] = [prefix + from.path, prefix + to.path];
  const names = `rename from ${quoteName(oldPath.slice(1))}\nrename to ${quoteName(newPath.slice(1))}\n`;
  return `${firstLine(oldPath, newPath)}${modeLines(from.before, to.after)}similarity index 100%\n${names}`;
}

async function* filePatch(path: string, before: Blob | undefined, after: Blob | undefined): AsyncIterable<Uint8Array> {
  const modes = modeLines(before?.version, after?.version);
  if (before?.id === after?.id) {
    if (modes) yield bytesOf(firstLine(path, path) + modes);
    return;
  }
  const oldText = before ? before.text : NO_TEXT;
  const newText = after ? after.text : NO_TEXT;
  const noId = '0'.repeat(((before ?? after) as Blob).id.length);
  const [oldId, newId] = [before, after].map((blob) => (blob?.id ?? noId).slice(0, oldText && newText ? 7 : undefined));
  const keptMode = after && !modes ? ` ${gitMode(after.version)}` : '';
  const header = `${firstLine(path, path)}${modes}index ${oldId}..${newId}${keptMode}\n`;

  if (!oldText || !newText) {
    const content = after ? await after.version.content() : [];
    if (!content) throw new SluiceError('CHANGED', 'a file changed while the patch was being written', 'Try again.');
    yield bytesOf(header);
    yield* binaryHunk(after?.version.size ?? 0, content);
  } else if (oldText.length === 0 && newText.length === 0) {
    yield bytesOf(header);
  } else {
    // The tab marks the end of a name that has spaces in it.
    const label = (side: string) => quoteName(side + path) + (path.includes(' ') ? '\t' : '');
    yield bytesOf(`${header}--- ${before ? label('a') : '/dev/null'}\n+++ ${after ? label('b') : '/dev/null'}\n`);
    for (const hunk of textHunks(oldText, newText)) yield bytesOf(hunk);
  }
}
