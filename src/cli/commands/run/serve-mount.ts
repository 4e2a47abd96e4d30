import { once } from 'node:events';
import type { Mount } from '../../../mount/fuse/mount.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { type Entry, markUsed } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { connectTo } from '../../remote.js';
import { SERVER_TITLE } from '../../server-title.js';
import { interruption } from '../../signals.js';
import { printFailure } from '../../terminal/failure.js';
import { notice } from '../../terminal/output.js';

export interface MountRequest {
  readonly entry: Entry;
  readonly directory: string;
  readonly options: Parameters<Workspace['mount']>[1];
}

/** Serves a mount until it is unmounted, or a signal asks this process to end. With a token, the entry's path is a URL. */
export async function serveMount(
  { entry, directory, options }: MountRequest,
  onReady: () => unknown,
  token?: string,
): Promise<void> {
  process.title = `${SERVER_TITLE} ${entry.id}`;
  const signalled = once(interruption({ mustFinish: true }), 'abort');
  const listening = { ...options, onFault: printFailure, onNotice: (text: string) => notice(text) };
  const serve = async (mount: Mount): Promise<void> => {
    try {
      await onReady();
      await Promise.race([mount.closed, signalled]);
    } finally {
      await mount.unmount();
    }
  };
  if (token !== undefined) {
    const { mountRemote } = await import('../../../mount/remote/mounting.js');
    return serve(await mountRemote(await connectTo(entry.path, token), directory, listening));
  }
  return withWorkspace(entry, async (workspace) => {
    markUsed(entry.path);
    const { bindRun } = await import('../../../mount/sharing.js');
    const mountOwn = (): Promise<Mount> => workspace.mount(directory, listening);
    return serve((await bindRun(workspace, directory, listening, mountOwn)) ?? (await mountOwn()));
  });
}
