import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { SLUICE } from '../scripts/commands.js';
import { run, serve } from './processes.js';

function makeDirectories(parent, ...names) {
  return names.map((name) => {
    mkdirSync(join(parent, name));
    return join(parent, name);
  });
}

/**
 * The filesystems compared. Each gets an empty `scratch` directory and a `base` to show, and gives
 * `{ directory, pid, close }`: where jobs work, its server if it has one, and how to end it.
 */
export const TARGETS = {
  async plain({ base }) {
    return { directory: base, async close() {} };
  },

  'fuse-overlayfs'({ scratch, base }) {
    const [upper, work, mount] = makeDirectories(scratch, 'upper', 'work', 'mount');
    return serve(['fuse-overlayfs', '-f', '-o', `lowerdir=${base},upperdir=${upper},workdir=${work}`, mount], mount);
  },

  async sluice({ scratch, base }) {
    const [mount] = makeDirectories(scratch, 'mount');
    const options = { cwd: scratch, env: { ...process.env, SLUICE_HOME: join(scratch, 'state') } };
    await run([process.execPath, SLUICE, 'init', 'bench', '--base', base], options);
    return serve([process.execPath, SLUICE, 'mount', '--foreground', 'bench', mount], mount, options);
  },
};
