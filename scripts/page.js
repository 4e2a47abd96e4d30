// The page of `sluice ui`. Building it takes seconds, so the last build is kept until its sources change.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { installedTool, ROOT, succeeds } from './commands.js';

const KEPT = join(ROOT, 'node_modules/.cache/sluice-page');
/** What the page is made from, besides web/. */
const SHARED = ['package-lock.json', 'src/cli/terminal/escape.ts', 'src/server/ui/protocol.ts'];

/** Returns whether the page could be built. */
export function buildPage(target) {
  const stamp = hashSources();
  const kept = join(KEPT, stamp);
  if (!existsSync(kept)) {
    // Builds may run at once, so each has a directory of its own until it is whole.
    const fresh = `${kept}.${process.pid}`;
    const env = { ...process.env, NODE_ENV: 'production' };
    if (!succeeds([installedTool('vite'), 'build', 'web', '--outDir', fresh], { env })) return false;
    if (existsSync(kept)) rmSync(fresh, { recursive: true });
    else renameSync(fresh, kept);
    for (const name of readdirSync(KEPT))
      if (name !== stamp && !name.includes('.')) rmSync(join(KEPT, name), { recursive: true, force: true });
  }
  cpSync(kept, target, { recursive: true });
  return true;
}

export const checkPageTypes = () => succeeds([installedTool('tsc'), '--project', 'web']);

function hashSources() {
  const hash = createHash('sha256');
  const own = readdirSync(join(ROOT, 'web'), { recursive: true }).map((name) => `web/${name}`);
  for (const file of [...SHARED, ...own])
    if (statSync(join(ROOT, file)).isFile()) hash.update(`${file}\0`).update(readFileSync(join(ROOT, file)));
  return hash.digest('hex');
}
