import type { Filesystem } from '../../sdk/faces.js';
import { errorCode, errorMessage, SluiceError } from '../../vfs/errors.js';
import { findWorkspace } from '../../workspace/catalog.js';
import { withWorkspace, workspaceWord } from '../open.js';
import { printable, printableName, shellWord } from '../terminal/escape.js';
import { notice, printJsonArray, printLines, write } from '../terminal/output.js';

const WRONG_PATH = new Set(['ENOENT', 'ENOTDIR', 'EISDIR', 'ELOOP', 'ENAMETOOLONG']);

interface Request {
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

export function fs(reference: string, { action, path, text, json, at }: Request): Promise<void> {
  const entry = findWorkspace(reference, { unique: action === 'write' });
  return withWorkspace(entry, async (workspace) => {
    const { fs: files } = at === undefined ? workspace : await workspace.at(at);
    try {
      if (action === 'ls') return await list(files, path, json);
      if (action === 'cat') return await cat(files, path);
      if (text === undefined && process.stdin.isTTY) notice('Type the contents, and end them with Ctrl-D.');
      await files.writeFile(path, text ?? process.stdin);
    } catch (error) {
      const code = errorCode(error) ?? '';
      if (!WRONG_PATH.has(code)) throw error;
      const listing = `sluice fs ${workspaceWord(entry)} ls${at === undefined ? '' : ` --at ${shellWord(at)}`}`;
      throw new SluiceError(code, errorMessage(error), `See what is there: ${listing}`);
    }
  });
}

async function list(files: Filesystem, path: string, json: boolean | undefined): Promise<void> {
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
async function* walk(files: Filesystem, start: string): AsyncGenerator<Listed> {
  const root = await files.realpath(start);
  const pending = [{ path: root, stats: await files.stat(root) }];
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { path, stats } = next;
    const type = stats.isDirectory() ? 'directory' : stats.isSymbolicLink() ? 'symlink' : 'file';
    if (path !== root || type !== 'directory') yield { path, type, size: stats.size };
    if (type !== 'directory') continue;
    for (const child of (await files.readdirPlus(path)).reverse())
      pending.push({ path: `${path === '/' ? '' : path}/${child.name}`, stats: child.stats });
  }
}

/** Exact bytes when piped, and only text on a terminal. */
async function cat(files: Filesystem, path: string): Promise<void> {
  const decoder = process.stdout.isTTY ? new TextDecoder('utf-8', { ignoreBOM: true }) : undefined;
  for await (const piece of files.readStream(path))
    await write(decoder?.decode(piece, { stream: true }).replace(/[^\n\t]+/g, printable) ?? piece);
  if (decoder) await write(decoder.decode());
}
