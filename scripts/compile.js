import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { installedTool, ROOT, SLUICE, succeeds } from './commands.js';
import { buildPage } from './page.js';

const DIST = join(ROOT, 'dist');

/** Checks the types and brings dist/ up to date, even if they are wrong. Returns whether they were right. */
export function compile() {
  const fresh = mkdtempSync(join(tmpdir(), 'sluice-build-'));
  try {
    const typesHold = succeeds([installedTool('tsc'), '--outDir', fresh]);
    // The adapters' frameworks are not installed here; scripts/frameworks.js checks their types.
    const adapters = ['--project', 'src/integrations/frameworks', '--noCheck', '--noResolve'];
    const adaptersBuilt = succeeds([installedTool('tsc'), ...adapters, '--outDir', fresh]);
    const bundled = succeeds([process.execPath, 'scripts/bundle.js', join(fresh, relative(DIST, SLUICE))]);
    const browserTypesHold = succeeds([installedTool('tsc'), '--project', 'src/sdk/browser', '--outDir', fresh]);
    const browserBuilt =
      succeeds([process.execPath, 'scripts/browser.js', join(fresh, 'sdk/browser')]) && browserTypesHold;
    const pageBuilt = buildPage(join(fresh, 'web'));
    const entries = readdirSync(fresh, { recursive: true });
    if (entries.length > 0) publish(fresh, new Set(entries));
    return typesHold && adaptersBuilt && bundled && browserBuilt && pageBuilt;
  } finally {
    rmSync(fresh, { recursive: true });
  }
}

// Programs may be running from dist/, so a file there is never missing or half written.
function publish(fresh, entries) {
  for (const entry of entries) {
    if (statSync(join(fresh, entry)).isDirectory()) continue;
    const target = join(DIST, entry);
    const content = readFileSync(join(fresh, entry));
    if (existsSync(target) && content.equals(readFileSync(target))) continue;
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(`${target}.${process.pid}`, content);
    renameSync(`${target}.${process.pid}`, target);
  }
  chmodSync(SLUICE, 0o755);
  for (const entry of readdirSync(DIST, { recursive: true })) {
    if (!entries.has(entry)) rmSync(join(DIST, entry), { recursive: true, force: true });
  }
}
