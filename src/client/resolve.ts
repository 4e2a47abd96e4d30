import { FsError } from '../base/errors.js';
import { childPath } from '../base/paths.js';
import { S_IFDIR } from '../fs/mode.js';
import { type Resolved, type ResolveOptions, resolve, type Walkable } from '../fs/paths/resolve.js';
import { type Attr, ROOT } from '../fs/vfs.js';
import type { FileRoutes } from './file-routes.js';
import { pathOf, type RemoteStat, toAttr } from './wire.js';

const DIRECTORY: RemoteStat = { ino: ROOT, mode: S_IFDIR | 0o755, nlink: 1, size: 0, mtimeMs: 0, etag: '' };

const endsInDots = (path: string): boolean => /(^|\/)\.\.?\/*$/.test(path);
export const wantsDirectory = (path: string): boolean => /\/$/.test(path) || endsInDots(path);

/**
 * Walks a path by a local workspace's rules, at a request for each name, and gives its real path too. It changes
 * nothing: with `makeParents`, missing directories are only taken to be there.
 */
export async function resolveRemotely(
  routes: FileRoutes,
  path: string,
  options: ResolveOptions,
): Promise<Resolved & { path: string }> {
  // The inode numbers are the walk's own, so that a hard link's number leads back to the name that was used.
  const nodes = new Map([[ROOT, { path: '/', stat: DIRECTORY }]]);
  const node = (ino: number) => nodes.get(ino) as { path: string; stat: RemoteStat };
  const attrOf = (ino: number): Attr => ({ ...toAttr(node(ino).stat), ino });
  const add = (path: string, stat: RemoteStat): Attr => {
    const ino = ROOT + nodes.size;
    nodes.set(ino, { path, stat });
    return attrOf(ino);
  };
  const tree: Walkable = {
    async lookup(_caller, parent, name) {
      const child = childPath(node(parent).path, name);
      try {
        return add(child, await routes.stat(child, false));
      } catch (error) {
        if (!(error instanceof FsError) || error.code !== 'ENOENT') throw error;
      }
    },
    readlink: async (_caller, ino) => node(ino).stat.target ?? '',
    getattr: async (_caller, ino) => attrOf(ino),
    mknod: async (_caller, parent, name) => add(childPath(node(parent).path, name), DIRECTORY),
  };
  const spelled = pathOf(path) + (endsInDots(path) ? '/.' : path.endsWith('/') ? '/' : '');
  const resolved = await resolve(tree, { uid: 0, gid: 0 }, spelled, options);
  const { entry, attr } = resolved;
  return { ...resolved, path: entry ? childPath(node(entry.parent).path, entry.name) : node(attr?.ino ?? ROOT).path };
}
