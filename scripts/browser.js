// `node browser.js DIRECTORY` builds `sluicefs` for browsers. It imports no package, so that a user's bundler needs no
// set-up, and Node's users install nothing for it. SQLite's own files lie beside it.
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { ROOT } from './commands.js';
import { licencesOf } from './licences.js';

const SQLITE = '@sqlite.org/sqlite-wasm';
const VERSION_CHECK = 'apiVersionCheck().then(';
const sqliteFiles = dirname(fileURLToPath(import.meta.resolve(`${SQLITE}/sqlite3.wasm`)));
const target = process.argv[2];

const bundle = (name, options) =>
  build({
    absWorkingDir: ROOT,
    outfile: join(target, name),
    bundle: true,
    format: 'esm',
    target: 'es2023',
    minify: true,
    legalComments: 'none',
    metafile: true,
    ...options,
  });

// SQLite's pool starts by making a file, to tell browsers that are too old for Sluice anyway, and no option stops it.
// In full storage that fails, and no workspace could be opened to save or trim it.
function withoutVersionCheck({ path }) {
  const source = readFileSync(path, 'utf8');
  if (!source.includes(VERSION_CHECK)) throw new Error(`${SQLITE} has changed. See whether it still needs this patch.`);
  return { contents: source.replace(VERSION_CHECK, 'Promise.resolve().then(') };
}

const builds = await Promise.all([
  bundle('index.js', {
    entryPoints: ['src/sdk/browser/index.ts'],
    inject: ['src/sdk/browser/node-globals.ts'],
    define: { 'globalThis.process': 'undefined' },
  }),
  bundle('sluice-worker.js', {
    entryPoints: ['src/sdk/browser/sluice-worker.ts'],
    alias: { [SQLITE]: './sqlite3.js' },
    external: ['./sqlite3.js'],
  }),
  bundle('sqlite3.js', {
    stdin: { contents: `export { default } from '${SQLITE}';`, resolveDir: ROOT },
    plugins: [{ name: 'sqlite', setup: (hooks) => hooks.onLoad({ filter: /bundler-friendly/ }, withoutVersionCheck) }],
  }),
]);
// Sluice never starts the proxy, but SQLite's loader names it, and bundlers follow that.
for (const name of ['sqlite3.wasm', 'sqlite3-opfs-async-proxy.js'])
  copyFileSync(join(sqliteFiles, name), join(target, name));
writeFileSync(join(target, 'LICENSES.txt'), licencesOf(...builds));
