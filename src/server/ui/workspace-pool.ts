import { existsSync } from 'node:fs';
import { SluiceError } from '../../base/errors.js';
import { listLive } from '../../mount/registry.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import {
  type Entry,
  lastUsed,
  listWorkspaces,
  projectOf,
  protectionOf,
  sizeOnDisk,
} from '../../workspace/catalog/catalog.js';
import type { Listing, Waiting } from './protocol.js';
import type { ReviewedPool } from './reviewed.js';

/** The workspaces that the page may use: those that `sluice ls` lists, and the one that it was started on. */
export class WorkspacePool implements ReviewedPool {
  private readonly opened = new Map<string, { workspace: Promise<Workspace>; users: number }>();

  constructor(
    private readonly first: Entry | undefined,
    private readonly open: (entry: Entry) => Promise<Workspace>,
  ) {}

  list(): Listing {
    const live = new Set(listLive().map(({ workspace }) => workspace));
    const workspaces = this.entries().map(({ id, path }) => ({
      id,
      path,
      base: projectOf(path) ?? null,
      isEncrypted: protectionOf(path) === 'encrypted',
      isLive: live.has(path),
      size: sizeOnDisk(path),
      usedAt: lastUsed(path).toISOString(),
    }));
    return { workspaces, first: this.first?.path ?? null };
  }

  async waiting(): Promise<Waiting> {
    const counts: Record<string, number> = {};
    // A caller that waits has the file open, and SQLite keeps a write-ahead log beside an open file.
    for (const { path } of this.entries().filter((entry) => existsSync(`${entry.path}-wal`))) {
      // One that can't be opened says why when it is shown, and must not hide the others' requests.
      const requests = await this.use(path, (workspace) => workspace.approvals()).catch(() => []);
      if (requests.length > 0) counts[path] = requests.length;
    }
    return counts;
  }

  /** A file is open only while calls use it, so a page that is left open keeps nobody from moving or removing it. */
  async use<T>(path: string, work: (workspace: Workspace) => Promise<T>): Promise<T> {
    const shared = this.opened.get(path) ?? { workspace: this.open(this.find(path)), users: 0 };
    this.opened.set(path, shared);
    shared.users++;
    try {
      return await work(await shared.workspace);
    } finally {
      if (--shared.users === 0) {
        this.opened.delete(path);
        await (await shared.workspace).close();
      }
    }
  }

  private find(path: string): Entry {
    const entry = this.entries().find((known) => known.path === path);
    if (entry) return entry;
    throw new SluiceError('unknown-workspace', `There is no workspace ${path}.`, 'Choose one from the list.');
  }

  private entries(): Entry[] {
    const { first } = this;
    const listed = listWorkspaces();
    return first && existsSync(first.path) && !listed.some(({ path }) => path === first.path)
      ? [first, ...listed]
      : listed;
  }
}
