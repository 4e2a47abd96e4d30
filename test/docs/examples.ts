// Takes the fenced blocks out of the pages, and keeps count of which ones a test has claimed.
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { test } from 'vitest';
import { succeeds } from '../support/expectations.js';

export const inCheckout = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** A block is named `PAGE#HEADING`, without the page's folder. Later ones under the same heading add ` 2`, ` 3` and so on. */
export function blocksOf(page: string, text: string): Map<string, string> {
  const blocks = new Map<string, string>();
  let heading = page;
  for (const [, title, , , code] of text.matchAll(/^#+ (.+)|^([ >]*)(`{3,}|~{3,}).*\n([\s\S]*?)^\2\3/gm)) {
    if (title !== undefined) heading = `${page}#${title}`;
    let name = heading;
    for (let count = 2; blocks.has(name); count++) name = `${heading} ${count}`;
    if (code !== undefined) blocks.set(name, code);
  }
  return blocks;
}

export const MANUAL = readdirSync(inCheckout('docs'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.md'))
  .map((path) => `docs/${path}`);
export const BLOCKS = new Map(
  ['README.md', 'examples/gateway/README.md', ...MANUAL].flatMap((path) => [
    ...blocksOf(path.replace(/^docs\/\w+\/|\.md$/g, ''), readFileSync(inCheckout(path), 'utf8')),
  ]),
);
export const claimed = new Set<string>();

/** A test of the blocks with these names. It gets their text, and then vitest's context. */
export function testOf(names: string[], sentence: string, run) {
  for (const name of names) claimed.add(name);
  test(sentence, (context) => run(names.map(textOf), context));
}

function textOf(name: string): string {
  if (!BLOCKS.has(name)) throw new Error(`No page has the block ${name} any more.`);
  return BLOCKS.get(name);
}

/** Fills in what a reader would: a port, an address, an id. Each must be there to replace. */
export function filledIn(code: string, values: Record<string, string | number>): string {
  return Object.entries(values).reduce((text, [placeholder, value]) => {
    if (!text.includes(placeholder)) throw new Error(`This example has no "${placeholder}" any more:\n${code}`);
    return text.replaceAll(placeholder, () => String(value));
  }, code);
}

export async function freePort(): Promise<number> {
  const server = createServer();
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

// Any failure ends the script, an HTTP error too, and nothing that it started outlives it.
const STRICT = `set -o pipefail; trap 'kill $(jobs -p) 2>/dev/null || :; wait' EXIT
curl() { command curl --fail --silent --show-error "$@"; }
export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false`;

/** Runs the pieces as one shell script, and resolves to what it printed. */
export const runShell = (project, ...pieces: string[]) => succeeds(project.sh([STRICT, ...pieces].join('\n')));

/**
 * Runs the pieces as one TypeScript module, in a project that has Sluice installed, and resolves to what it printed.
 * Relative imports start at the checkout.
 */
export async function runProgram(project, pieces: string[], { modules = undefined, env = {} } = {}) {
  const links = modules ? { '': modules } : { sluicefs: '', '@tursodatabase': 'node_modules/@tursodatabase' };
  const outfile = join(mkdtempSync(join(project.root, 'program-')), 'main.mjs');
  for (const [name, target] of Object.entries(links)) {
    const link = join(dirname(outfile), 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(inCheckout(target), link);
  }
  const stdin = { contents: pieces.join('\n'), loader: 'ts', resolveDir: inCheckout('') };
  await build({ stdin, outfile, bundle: true, packages: 'external', format: 'esm', target: 'node20' });
  return succeeds(project.sh('exec "$NODE" "$PROGRAM"', { env: { ...env, NODE: process.execPath, PROGRAM: outfile } }));
}
