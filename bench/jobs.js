import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { run } from './processes.js';

const WRITE_FILE = fileURLToPath(new URL('write-file.js', import.meta.url));

const unpack = ({ modules }) => ['tar', '-xf', modules.path, '--no-same-owner'];
const grep = () => ['grep', '-rc', 'function', 'node_modules'];

async function ensureUnpacked(context) {
  if (!existsSync(join(context.directory, 'node_modules'))) await run(unpack(context), { cwd: context.directory });
}

/**
 * The work, done in this order on one mount. Only `command` is timed, and it must print the same lines on every
 * target. `prepare` sets up what it needs, since the jobs before it may have been left out.
 */
export const JOBS = {
  unpack: { command: unpack },
  grep: { prepare: ensureUnpacked, command: grep },
  'grep-again': {
    async prepare(context) {
      await ensureUnpacked(context);
      await run(grep(), { cwd: context.directory });
    },
    command: grep,
  },
  remove: { prepare: ensureUnpacked, command: () => ['rm', '-r', 'node_modules'] },
  'large-file': { command: ({ largeMebibytes }) => [process.execPath, WRITE_FILE, 'large', `${largeMebibytes}`] },
};
