import type { Workspace } from '../sdk/workspace.js';
import { type Entry, markUsed } from '../workspace/catalog.js';
import { withWorkspace } from './open.js';
import { SERVER_TITLE } from './server-title.js';
import { printFailure } from './terminal/failure.js';
import { notice } from './terminal/output.js';

export interface MountRequest {
  readonly entry: Entry;
  readonly directory: string;
  readonly options: Parameters<Workspace['mount']>[1];
}

/** Serves a mount until it is unmounted, or a signal asks this process to end. */
export function serveMount({ entry, directory, options }: MountRequest, onReady: () => unknown): Promise<void> {
  process.title = `${SERVER_TITLE} ${entry.id}`;
  const signalled = new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve());
  });
  return withWorkspace(entry, async (workspace) => {
    markUsed(entry.path);
    const mount = await workspace.mount(directory, {
      ...options,
      onFault: printFailure,
      onNotice: (text) => notice(text),
    });
    try {
      await onReady();
      await Promise.race([mount.closed, signalled]);
    } finally {
      await mount.unmount();
    }
  });
}
