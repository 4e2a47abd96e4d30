import { dirname, extname } from 'node:path/posix';
import {
  DirectoryNotEmptyError,
  DirectoryNotFoundError,
  type FileEntry,
  FileExistsError,
  FileNotFoundError,
  IsDirectoryError,
  type ListOptions,
  NotDirectoryError,
  PermissionError,
  StaleFileError,
  type WorkspaceFilesystem,
} from '@mastra/core/workspace';
import { errorCode, FsError } from '../../base/errors.js';
import { baseName, canonicalPath } from '../../base/paths.js';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import type { DirEntry } from '../../fs/paths/stats.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import type { Filesystem } from '../../sdk/workspace-api.js';
import type { ToolOptions } from '../tools/toolset.js';

type ErrorClass = new (path: string) => Error;

/** How deep a recursive listing goes, unless it says otherwise. */
const MAX_DEPTH = 100;
const ERRORS: Record<string, ErrorClass> = {
  EEXIST: FileExistsError,
  EISDIR: IsDirectoryError,
  ENOTDIR: NotDirectoryError,
  ENOTEMPTY: DirectoryNotEmptyError,
};

/** Mastra's tools tell failures apart by their class. */
async function translated<T>(path: string, work: Promise<T>, Missing: ErrorClass = FileNotFoundError): Promise<T> {
  try {
    return await work;
  } catch (error) {
    const code = errorCode(error);
    if (code === 'EACCES' && error instanceof FsError) throw new PermissionError(path, error.syscall ?? 'access');
    const Translated = code === 'ENOENT' ? Missing : ERRORS[code ?? ''];
    throw Translated ? new Translated(path) : error;
  }
}

async function toEntry(fs: Filesystem, path: string, name: string, stats: DirEntry['stats']): Promise<FileEntry> {
  if (stats.isDirectory()) return { name, type: 'directory' };
  if (!stats.isSymbolicLink()) return { name, type: 'file', size: stats.size };
  // A link that leads nowhere, or may not be read, is listed all the same.
  const [target, symlinkTarget] = await Promise.all([
    fs.stat(path).catch(() => undefined),
    fs.readlink(path).catch(() => undefined),
  ]);
  return { name, type: target?.isDirectory() ? 'directory' : 'file', isSymlink: true, symlinkTarget };
}

async function list(fs: Filesystem, root: string, options: ListOptions): Promise<FileEntry[]> {
  const extensions = [options.extension ?? []].flat().map((text) => (text.startsWith('.') ? text : `.${text}`));
  const entries: FileEntry[] = [];
  async function visit(prefix: string, depthLeft: number): Promise<void> {
    for (const { name, stats } of await fs.readdirPlus(`${root}/${prefix}`)) {
      const entry = await toEntry(fs, `${root}/${prefix}${name}`, prefix + name, stats);
      if (entry.type === 'directory' || extensions.length === 0 || extensions.includes(extname(name)))
        entries.push(entry);
      if (!stats.isDirectory() || depthLeft <= 0) continue;
      await visit(`${entry.name}/`, depthLeft - 1).catch((error: unknown) => {
        if (errorCode(error) !== 'EACCES') throw error;
      });
    }
  }
  await visit('', options.recursive ? (options.maxDepth ?? MAX_DEPTH) : 0);
  return entries;
}

/** The workspace as the `filesystem` of a Mastra `Workspace`. Destroying Mastra's leaves Sluice's open. */
export function sluiceFilesystem(workspace: Workspace, options?: Pick<ToolOptions, 'agent'>): WorkspaceFilesystem {
  const { fs } = workspace.agent(options?.agent ?? DEFAULT_AGENT);
  const modifiedAt = async (path: string): Promise<Date> => new Date((await fs.stat(path)).mtimeMs);

  async function checkUnchanged(path: string, expected: Date): Promise<void> {
    if (!(await fs.exists(path))) return;
    const actual = await modifiedAt(path);
    if (actual.getTime() !== expected.getTime()) throw new StaleFileError(path, expected, actual);
  }

  async function move(from: string, to: string, overwrite: boolean | undefined): Promise<void> {
    await fs.lstat(from);
    await fs.mkdir(dirname(to), { recursive: true });
    await fs.rename(from, to, { overwrite });
  }

  /** The source is at fault, unless the target is in the way. */
  const transfer = (from: string, to: string, work: Promise<void>): Promise<void> =>
    translated(from, work).catch((error: unknown) => {
      throw error instanceof FileExistsError ? new FileExistsError(to) : error;
    });

  async function removeDirectory(path: string, recursive = false, force = false): Promise<void> {
    if (force && !(await fs.exists(path))) return;
    const isTree = recursive && (await fs.lstat(path)).isDirectory();
    await (isTree ? fs.rm(path, { recursive }) : fs.rmdir(path));
  }

  return {
    id: `sluice-${workspace.id}`,
    name: 'Sluice',
    provider: 'sluice',
    status: 'ready',
    getInstructions: () => 'Paths start at the root of the workspace, /. Its rules may refuse some of them.',
    readFile: (path, how) => translated(path, fs.readFile(path, how)),
    async writeFile(path, content, { recursive, overwrite, expectedMtime } = {}) {
      if (recursive === false) await translated(dirname(path), fs.access(dirname(path)), DirectoryNotFoundError);
      if (expectedMtime) await translated(path, checkUnchanged(path, expectedMtime));
      await translated(path, fs.writeFile(path, content, { flag: overwrite === false ? 'wx' : 'w' }));
    },
    appendFile: (path, content) => translated(path, fs.appendFile(path, content)),
    deleteFile: (path, how) => translated(path, fs.rm(path, { force: how?.force })),
    copyFile: (from, to, how) =>
      transfer(from, to, fs.cp(from, to, { recursive: how?.recursive, force: how?.overwrite })),
    moveFile: (from, to, how) => transfer(from, to, move(from, to, how?.overwrite)),
    mkdir: (path, how) =>
      translated(path, fs.mkdir(path, { recursive: how?.recursive ?? true }), DirectoryNotFoundError),
    rmdir: (path, how) => translated(path, removeDirectory(path, how?.recursive, how?.force), DirectoryNotFoundError),
    readdir: (path, how = {}) => translated(path, list(fs, path, how), DirectoryNotFoundError),
    exists: (path) => translated(path, fs.exists(path)),
    realpath: (path) => translated(path, fs.realpath(path)),
    async stat(path) {
      const stats = await translated(path, fs.stat(path));
      const [type, size] = stats.isDirectory() ? (['directory', 0] as const) : (['file', stats.size] as const);
      // No time of birth is stored.
      const time = new Date(stats.mtimeMs);
      return { name: baseName(canonicalPath(path)), path, type, size, createdAt: time, modifiedAt: time };
    },
  };
}
