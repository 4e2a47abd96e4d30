import { errorCode, errorMessage, SluiceError } from '../../../base/errors.js';
import { childPath } from '../../../base/paths.js';
import type { DownloadOptions, Transferring } from '../../../client/download.js';
import type { RemoteWriteOptions } from '../../../client/filesystem.js';
import type { BaseFilesystem } from '../../../fs/paths/base-filesystem.js';
import type { Stats } from '../../../fs/paths/stats.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace, workspaceWord } from '../../open.js';
import { connectTo, isUrl, refuseWithUrl, type TokenOptions, takeToken } from '../../remote.js';
import { printable, printableName, shellWord } from '../../terminal/escape.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice, printJsonArray, printLines, write } from '../../terminal/output.js';
import { sizeOf } from '../../terminal/words.js';

const WRONG_PATH = new Set(['ENOENT', 'ENOTDIR', 'EISDIR', 'ELOOP', 'ENAMETOOLONG']);

/** Local or remote. Only a remote filesystem reports progress. */
type Files = BaseFilesystem<Stats, DownloadOptions, RemoteWriteOptions>;

interface Request extends TokenOptions {
  readonly action: 'ls' | 'cat' | 'write';
  readonly path: string;
  readonly text: string | undefined;
  readonly json: boolean | undefined;
  readonly at: string | undefined;
}

interface Listed {
  readonly path: string;
  readonly type: 'directory' | 'symlink' | 'file';
  readonly size: number;
}

export async function fs(reference: string, request: Request): Promise<void> {
  const { action, at } = request;
  if (isUrl(reference)) {
    refuseWithUrl({ '--at': at }, 'A gateway shows files only as they are now.');
    const workspace = await connectTo(reference, takeToken(request));
    return perform(workspace.fs, request, shellWord(workspace.url));
  }
  const entry = findWorkspace(reference, { unique: action === 'write' });
  return withWorkspace(entry, async (workspace) =>
    perform((at === undefined ? workspace : await workspace.at(at)).fs, request, workspaceWord(entry)),
  );
}

async function perform(files: Files, { action, path, text, json, at }: Request, word: string): Promise<void> {
  try {
    if (action === 'ls') return await list(files, path, json);
    if (action === 'cat') return await withProgress('Reading', (onProgress) => cat(files, path, onProgress), sizeOf);
    if (text === undefined && process.stdin.isTTY) notice('Type the contents, and end them with Ctrl-D.');
    await withProgress('Writing', (onProgress) => files.writeFile(path, text ?? process.stdin, { onProgress }), sizeOf);
  } catch (error) {
    const code = errorCode(error) ?? '';
    if (!WRONG_PATH.has(code) || error instanceof SluiceError) throw error;
    const listing = `sluice fs ${word} ls${at === undefined ? '' : ` --at ${shellWord(at)}`}`;
    throw new SluiceError(code, errorMessage(error), `See what is there: ${listing}`);
  }
}

async function list(files: Files, path: string, json: boolean | undefined): Promise<void> {
  if (json) {
    const all: Listed[] = [];
    for await (const listed of walk(files, path)) all.push(listed);
    return printJsonArray(all);
  }
  async function* lines(): AsyncGenerator<string> {
    for await (const listed of walk(files, path))
      yield `${listed.type === 'directory' ? 'd' : 'f'} ${printableName(listed.path.slice(1))}`;
  }
  return printLines(lines());
}

/** Each directory comes just before what it holds. Links below `start` are not followed. */
async function* walk(files: Files, start: string): AsyncGenerator<Listed> {
  const root = await files.realpath(start);
  const pending = [{ path: root, stats: await files.stat(root) }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { path, stats } = next;
    const type = stats.isDirectory() ? 'directory' : stats.isSymbolicLink() ? 'symlink' : 'file';
    if (path !== root || type !== 'directory') yield { path, type, size: stats.size };
    if (type !== 'directory') continue;
    for (const child of (await files.readdirPlus(path)).reverse())
      pending.push({ path: childPath(path, child.name), stats: child.stats });
  }
}

/** Exact bytes when piped, and only text on a terminal. */
async function cat(files: Files, path: string, onProgress: Transferring['onProgress']): Promise<void> {
  const decoder = process.stdout.isTTY ? new TextDecoder('utf-8', { ignoreBOM: true }) : undefined;
  for await (const piece of files.readStream(path, decoder ? {} : { onProgress }))
    await write(decoder?.decode(piece, { stream: true }).replace(/[^\n\t]+/g, printable) ?? piece);
  if (decoder) await write(decoder.decode());
}
