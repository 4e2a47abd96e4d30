import { isUtf8 } from 'node:buffer';
import { decodeName, encodeName } from '../../../base/names.js';
import { isBinary } from '../../../base/text.js';
import { isDirectory, isFile, isSymlink, PERMISSIONS } from '../../../fs/mode.js';
import { readWhole, type Version } from '../../../review/diff/change.js';
import { splitIntoHunks } from '../../../review/diff/hunks.js';
import { BeingChanged } from '../../../workspace/stored-files.js';
import type { Content, FileChange, Side, Sides } from '../protocol.js';
import type { Reviewed } from '../reviewed.js';

/** A live run may write a file while it is read. */
const ATTEMPTS = 5;
const MAX_TEXT_BYTES = 2 ** 20;
const MAX_IMAGE_BYTES = 8 * 2 ** 20;
/** By their first bytes, in hex. SVG is not among them: it can hold a program, so it is shown as text. */
const IMAGES = Object.entries({
  png: /^89504e470d0a1a0a/,
  jpeg: /^ffd8ff/,
  gif: /^474946383[79]61/,
  webp: /^52494646.{8}57454250/,
});

/** Neither side, if nothing has changed there. */
export async function changeOf(workspace: Reviewed, path: string): Promise<FileChange> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await readChange(workspace, path);
    } catch (error) {
      if (!(error instanceof BeingChanged) || attempts >= ATTEMPTS) throw error;
    }
  }
}

async function readChange(workspace: Reviewed, path: string): Promise<FileChange> {
  const { before, after, from } = (await workspace.difference(path)) ?? {};
  const old = before ?? (from === undefined ? undefined : (await workspace.difference(from))?.before);
  const sides = compare(await toSide(old), await toSide(after));
  const isEditedText = sides.before?.kind === 'text' && sides.after?.kind === 'text';
  return {
    ...sides,
    renamed: from === undefined ? null : { from, replaces: before !== undefined },
    canApplyHunks: isEditedText && from === undefined && !path.includes('/.git/'),
  };
}

export function compare(before: Side | null, after: Side | null): Sides {
  const bytesOf = (side: Side | null): Buffer => Buffer.from(encodeName(side?.kind === 'text' ? side.text : ''));
  const { hunks } = splitIntoHunks(bytesOf(before), bytesOf(after));
  return { before, after, hunks: hunks.map(({ id, edits }) => ({ id, edits })) };
}

export async function toSide(version: Version | undefined): Promise<Side | null> {
  return version ? { ...(await contentOf(version)), size: version.size, mode: version.mode & PERMISSIONS } : null;
}

async function contentOf(version: Version): Promise<Content> {
  if (isDirectory(version)) return { kind: 'directory' };
  if (!isFile(version) && !isSymlink(version)) return { kind: 'special' };
  if (version.size > MAX_IMAGE_BYTES) return { kind: 'huge' };
  const bytes = await readWhole(version);
  if (!bytes) return { kind: 'lost' };
  if (isSymlink(version)) return { kind: 'symlink', text: decodeName(bytes) };
  // A script can start with the letters of a GIF, and must not pass for one.
  const [type] = IMAGES.find(([, start]) => start.test(bytes.toString('hex', 0, 12))) ?? [];
  if (type && isBinary(bytes) && !isUtf8(bytes))
    return { kind: 'image', url: `data:image/${type};base64,${bytes.toString('base64')}` };
  if (isBinary(bytes)) return { kind: 'binary' };
  return bytes.length > MAX_TEXT_BYTES ? { kind: 'huge' } : { kind: 'text', text: decodeName(bytes) };
}
