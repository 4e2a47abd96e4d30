import { serve } from '../../mount/mounting.js';
import { LocalWorkspace } from '../../workspace/local.js';
import type { Mounted } from '../target.js';

/** Serves a copy-on-write view of the host's `base` at `directory`, with its changes in the file at `path`. */
export async function mountThrowaway(
  base: string,
  directory: string,
  path: string,
  secrets: readonly string[],
): Promise<Mounted> {
  const local = await LocalWorkspace.open({ path, base });
  try {
    for (const secret of secrets) local.layers?.project.hide(secret);
    const mount = await serve(local, directory, {});
    return { unmount: () => mount.unmount().finally(() => local.close()) };
  } catch (error) {
    await local.close();
    throw error;
  }
}
