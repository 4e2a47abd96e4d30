import { lstatSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../scripts/commands.js';
import { run } from './processes.js';

/** A few native binaries hold most of the bytes, and would turn a test of many files into one of throughput. */
const LARGEST_FILE = 2 ** 20;

/** A tar of this checkout's node_modules, repeated side by side until it holds at least `wanted` files. */
export async function packModules(scratch, wanted) {
  const source = join(ROOT, 'node_modules');
  const entries = readdirSync(source, { recursive: true })
    .filter((path) => !path.startsWith('.'))
    .map((path) => ({ path, stats: lstatSync(join(source, path)) }))
    .filter(({ stats }) => stats.size <= LARGEST_FILE);
  const files = entries.filter(({ stats }) => stats.isFile());
  const copies = Math.ceil(wanted / files.length);

  const list = join(scratch, 'modules.list');
  const path = join(scratch, 'modules.tar');
  // In this order each directory is followed at once by all that it holds, as in any tar of a tree.
  const depthFirst = entries.map((entry) => entry.path.replaceAll('/', '\0')).sort();
  writeFileSync(list, depthFirst.map((key) => `${key.replaceAll('\0', '/')}\0`).join(''));
  for (let copy = 1; copy <= copies; copy++) {
    const rename = `--transform=s,^,node_modules/copy-${copy}/,S`;
    await run(['tar', '-rf', path, '-C', source, rename, '--hard-dereference', '--no-recursion', '--null', '-T', list]);
  }
  return { path, files: copies * files.length, bytes: copies * files.reduce((sum, { stats }) => sum + stats.size, 0) };
}
