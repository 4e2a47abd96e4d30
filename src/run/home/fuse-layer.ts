import { serve } from '../../mount/mounting.js';
import { ownerForRoot } from '../../mount/ownership.js';
import { LocalWorkspace } from '../../workspace/local.js';
import type { Mounted } from '../target.js';

/** Serves a copy-on-write view of the host's `base` at `directory`, with its changes in the file at `path`. */
export async function mountFuseLayer(base: string, directory: string, path: string): Promise<Mounted> {
  // Nobody reads this log, and it would grow with every build.
  const local = await LocalWorkspace.open({ path, base, policy: { retention: '1s' } });
  try {
    await local.prepareForAgents();
    const mount = await serve(local, directory, ownerForRoot());
    return { unmount: () => mount.unmount().finally(() => local.close()) };
  } catch (error) {
    await local.close();
    throw error;
  }
}
