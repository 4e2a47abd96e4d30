// `node bundle.js DIRECTORY` joins the command's modules into one main.js, since Node takes longer to load hundreds of
// modules than most commands take to run. A module is still evaluated only when it is imported.
import { readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import { ROOT } from './commands.js';
import { licencesOf } from './licences.js';

const CLI = join(ROOT, 'src/cli');
const ENTRY = join(CLI, 'main.ts');
/** What most commands load, and the ES modules with a default export, which `require` would hand over wrapped. */
const INLINED = ['commander', 'diff', 'ignore', 'parse-duration', 'picocolors', 'pretty-bytes'];
const { dependencies, peerDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const target = process.argv[2];

function load({ path }) {
  // Each module keeps its own address, from which it finds workers and other files.
  const address = `new URL(${JSON.stringify(relative(CLI, path))}, bundleUrl).href`;
  const source = readFileSync(path, 'utf8').replaceAll('import.meta.url', address);
  // CommonJS can't wait at its top level, so the footer does.
  return { contents: path === ENTRY ? source.replace(/^await /m, 'export default ') : source, loader: 'ts' };
}

const built = await build({
  absWorkingDir: ROOT,
  entryPoints: [ENTRY],
  outfile: join(target, 'main.js'),
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  // As an ES module it would load every package at the start, whether the command needs it or not.
  format: 'cjs',
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => !INLINED.includes(name)),
  banner: {
    js: `const bundleUrl = import.meta.url, module = {};
const require = process.getBuiltinModule('node:module').createRequire(bundleUrl);`,
  },
  footer: { js: 'await module.exports.default;' },
  minifyWhitespace: true,
  lineLimit: 500,
  logOverride: { 'empty-import-meta': 'error' },
  metafile: true,
  plugins: [{ name: 'addresses', setup: (hooks) => hooks.onLoad({ filter: /\.ts$/ }, load) }],
});
writeFileSync(join(target, 'LICENSES.txt'), licencesOf(built));
