import { listLive } from '../sandbox/live.js';
import { Workspace } from '../sdk/workspace.js';
import { SluiceError } from '../vfs/errors.js';
import { type Entry, referenceTo } from '../workspace/catalog.js';
import { shellWord } from './terminal/escape.js';

/** Opens a workspace that exists, for as long as `use` takes. */
export async function withWorkspace<T>({ path }: Entry, use: (workspace: Workspace) => Promise<T>): Promise<T> {
  const workspace = await Workspace.open({ path, create: false });
  try {
    return await use(workspace);
  } finally {
    await workspace.close();
  }
}

/** How a suggested command names this workspace. */
export function workspaceWord(entry: Entry): string {
  return shellWord(referenceTo(entry));
}

export function refuseIfLive({ id, path }: Entry): void {
  const live = listLive().find(({ workspace }) => workspace === path);
  if (!live) return;
  throw new SluiceError(
    'workspace-in-use',
    `The workspace ${id} is in use by process ${live.pid}.`,
    live.kind === 'mount' ? `Unmount it: sluice unmount ${shellWord(live.mountpoint)}` : 'Let that command end first.',
    'See what is live: sluice ps',
  );
}
