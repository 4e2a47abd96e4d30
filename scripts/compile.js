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
import { dirname, join } from 'node:path';
import { installedTool, ROOT, SLUICE, succeeds } from './commands.js';
import { buildPage } from './page.js';

const DIST = join(ROOT, 'dist');

const script = (name, target) => succeeds([process.execPath, `scripts/${name}.js`, target]);

/** Each writes its part of dist/ to `out`, and returns whether each of its steps succeeded. */
const PARTS = {
  node: (out, tsc) => [
    tsc(),
    // The adapters' frameworks are not installed here; scripts/frameworks.js checks their types.
    tsc('--project', 'src/integrations/frameworks', '--noCheck', '--noResolve'),
    script('bundle', join(out, 'cli')),
  ],
  browser: (out, tsc) => [tsc('--project', 'src/sdk/browser'), script('browser', join(out, 'sdk/browser'))],
  page: (out) => [buildPage(join(out, 'web'))],
};

const partOf = (entry) => (/^web(\/|$)/.test(entry) ? 'page' : /^sdk\/browser(\/|$)/.test(entry) ? 'browser' : 'node');

/** Brings these parts of dist/ up to date, even if their types are wrong. Returns whether all was right. */
export function compile({ parts = Object.keys(PARTS), checksTypes = true } = {}) {
  const fresh = mkdtempSync(join(tmpdir(), 'sluice-build-'));
  const tsc = (...args) =>
    succeeds([installedTool('tsc'), ...args, '--outDir', fresh, ...(checksTypes ? [] : ['--noCheck'])]);
  const entriesIn = (directory) =>
    readdirSync(directory, { recursive: true }).filter((entry) => parts.includes(partOf(entry)));
  try {
    const steps = parts.flatMap((part) => PARTS[part](fresh, tsc));
    const entries = new Set(entriesIn(fresh));
    if (entries.size === 0) return false;
    for (const entry of entries) publish(join(fresh, entry), join(DIST, entry));
    if (parts.includes('node')) chmodSync(SLUICE, 0o755);
    for (const entry of entriesIn(DIST)) {
      if (!entries.has(entry)) rmSync(join(DIST, entry), { recursive: true, force: true });
    }
    return steps.every(Boolean);
  } finally {
    rmSync(fresh, { recursive: true });
  }
}

// Programs may be running from dist/, so a file there is never missing or half written.
function publish(source, target) {
  if (statSync(source).isDirectory()) return;
  const content = readFileSync(source);
  if (existsSync(target) && content.equals(readFileSync(target))) return;
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(`${target}.${process.pid}`, content);
  renameSync(`${target}.${process.pid}`, target);
}
