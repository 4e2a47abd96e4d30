// `node browser.js DIRECTORY` builds `sluicefs` for browsers. It imports no package, so that a user's bundler needs no
// set-up, and Node's users install nothing for it. SQLite's own files lie beside it.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';
import { ROOT } from './commands.js';
import { leanPicomatch } from './lean-picomatch.js';
import { shortPrivateNames } from './private-names.js';

const SQLITE = '@sqlite.org/sqlite-wasm';
const sqliteFiles = dirname(fileURLToPath(import.meta.resolve(`${SQLITE}/sqlite3.wasm`)));
const BUFFER = join(ROOT, 'src/sdk/browser/buffer.ts');
const target = process.argv[2];

/** Resolves to the modules that went in. */
async function bundle(input, options = {}, output = {}) {
  const built = await build({
    cwd: ROOT,
    input,
    platform: 'browser',
    checks: { ineffectiveDynamicImport: false, bundlerTimings: false },
    treeshake: { moduleSideEffects: false },
    ...options,
    output: { dir: target, chunkFileNames: '[name].chunk.js', minify: true, comments: false, ...output },
  });
  const modules = built.output.flatMap((chunk) => Object.entries(chunk.modules));
  return modules.flatMap(([path, { renderedLength }]) => (renderedLength > 0 ? [path] : []));
}

function licencesOf(modules) {
  const packages = new Set(modules.flatMap((path) => path.match(/^.*node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[0] ?? []));
  return [...packages].sort().map((directory) => {
    const home = directory.endsWith(SQLITE) ? sqliteFiles : directory;
    const licence = readdirSync(home).find((name) => /^licen[cs]e/i.test(name));
    return `${directory.split('node_modules/').at(-1)}\n\n${readFileSync(join(home, licence), 'utf8')}`;
  });
}

const modules = await Promise.all([
  bundle(
    'src/sdk/browser/index.ts',
    {
      transform: {
        inject: { 'Buffer.from': [BUFFER, 'from'], 'Buffer.allocUnsafe': [BUFFER, 'allocUnsafe'] },
        define: { 'globalThis.process': 'undefined' },
      },
      plugins: [shortPrivateNames(), leanPicomatch],
    },
    {
      // Each chunk is compressed alone, so few are smaller than many.
      codeSplitting: {
        groups: [
          { name: 'core', tags: ['$initial'] },
          { name: 'policy', test: /(rules|policy-input|quantities)\.ts$/ },
        ],
      },
    },
  ),
  bundle('src/sdk/browser/sluice-worker.ts', { external: [SQLITE] }, { paths: { [SQLITE]: './sqlite3.js' } }),
  bundle(
    { sqlite3: 'loader' },
    {
      plugins: [
        {
          resolveId: (id) => (id === 'loader' ? id : null),
          // The pool starts by making a file, to tell browsers that are too old for Sluice anyway. In full storage that
          // fails, and no workspace could be opened to save or trim it.
          transform: (code) => code.replace('apiVersionCheck().then(', 'Promise.resolve().then('),
          load: (id) => (id === 'loader' ? `export { default } from '${join(sqliteFiles, 'index.mjs')}';` : null),
        },
      ],
    },
  ),
]);
// Sluice never starts the proxy, but SQLite's loader names it, and bundlers follow that.
for (const name of ['sqlite3.wasm', 'sqlite3-opfs-async-proxy.js'])
  copyFileSync(join(sqliteFiles, name), join(target, name));
writeFileSync(join(target, 'LICENSES.txt'), licencesOf(modules.flat()).join('\n\n'));
