// `node bundle.js DIRECTORY/main.js` makes the compiled command start sooner. Its modules are joined into the chunks that
// are always loaded together. These go in main.bundle, each with V8's bytecode for it, and main.js becomes the few lines
// that run them. What `import()` loads on use is read only then.
import { readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build, transform } from 'esbuild';

const require = createRequire(import.meta.url);
const entry = realpathSync(process.argv[2]);
const directory = dirname(entry);
/** Every command needs these. Other packages stay outside. */
const INLINED = ['commander', 'parse-duration'];

const ENTRY = './main.js';
const INDEX_DIGITS = 8;

// Bytecode is only for the Node that wrote it. Any other compiles the source as usual.
const LOADER = `#!/usr/bin/env node
const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);
const { openSync, readSync } = require('node:fs');
const { Script } = require('node:vm');
// It stays open, so that a running command never mixes two releases.
const bundle = openSync(import.meta.dirname + '/main.bundle');
function read(start, length) {
  const bytes = Buffer.allocUnsafeSlow(length);
  readSync(bundle, bytes, 0, length, start);
  return bytes;
}
const indexLength = Number(read(0, ${INDEX_DIGITS}));
const { node, chunks } = JSON.parse(read(${INDEX_DIGITS}, indexLength));
const loaded = new Map();
// As in Node, the default import of a CommonJS package that has none is the package. The copy drops __esModule.
const withDefault = (exports) => (exports.__esModule && !('default' in exports) ? { ...exports } : exports);
function load(name) {
  if (!Object.hasOwn(chunks, name)) return withDefault(require(name));
  if (loaded.has(name)) return loaded.get(name);
  const [start, sourceLength, length] = chunks[name];
  const bytes = read(${INDEX_DIGITS} + indexLength + start, length);
  const cachedData = node === process.version + process.arch ? bytes.subarray(sourceLength) : undefined;
  const script = new Script(bytes.toString('utf8', 0, sourceLength), { filename: name, cachedData });
  const module = { exports: {} };
  script.runInThisContext()(module, load, import.meta.url);
  // Values are quicker than the getters, and no export ever changes.
  loaded.set(name, { ...module.exports, __esModule: true });
  return loaded.get(name);
}
await load('${ENTRY}').default;
`;

function adapt(path) {
  // Each module keeps its own address, from which it finds workers and other files.
  const address = `new URL(${JSON.stringify(relative(directory, path))}, bundleUrl).href`;
  const source = readFileSync(path, 'utf8').replaceAll('import.meta.url', address);
  // Only an ES module can wait at its top level, so the loader does that.
  return path === entry ? source.replace(/^await /m, 'export default ') : source;
}

function resolve({ path, resolveDir }) {
  // Resolved here, a module has no package.json to change what its default import of a package means.
  if (path.startsWith('.'))
    return resolveDir.startsWith(dirname(directory)) ? { path: join(resolveDir, path) } : undefined;
  // A package that can't be required fails the build, rather than the command that needs it.
  const file = require.resolve(path);
  return INLINED.includes(path) ? { path: file } : { path, external: true };
}

async function joinModules() {
  const { outputFiles } = await build({
    absWorkingDir: directory,
    entryPoints: [entry],
    bundle: true,
    write: false,
    format: 'esm',
    splitting: true,
    outdir: directory,
    platform: 'node',
    target: 'node20.19',
    plugins: [
      {
        name: 'sluice',
        setup(hooks) {
          hooks.onResolve({ filter: /^[^/]/ }, resolve);
          hooks.onLoad({ filter: /\.js$/ }, ({ path }) => ({ contents: adapt(path) }));
        },
      },
    ],
  });
  return Promise.all(outputFiles.map(async ({ path, text }) => [`./${basename(path)}`, await asFunction(text)]));
}

async function asFunction(chunk) {
  const { code } = await transform(chunk.replace(/^#!.*/, ''), {
    format: 'cjs',
    target: 'node20.19',
    supported: { 'dynamic-import': false },
    logOverride: { 'empty-import-meta': 'error' },
  });
  const named = INLINED.reduce((text, name) => text.replaceAll(relative(directory, homeOf(name)), name), code);
  return `(function (module, require, bundleUrl) {${named}})`;
}

const homeOf = (name) => dirname(require.resolve(name));

function licenceOf(name) {
  const file = readdirSync(homeOf(name)).find((each) => /^license/i.test(each));
  return `\nIncludes ${name}: ${readFileSync(join(homeOf(name), file), 'utf8')}`;
}

function bytecodeOf(source, filename) {
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename });
  // A cache is only accepted under the flags that it was written under.
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

const joined = await joinModules().catch((error) => {
  // esbuild has printed the errors that it lists.
  if (error.errors) process.exit(1);
  throw error;
});
const [chunks, bodies] = [{}, []];
let start = 0;
for (const [name, source] of joined) {
  const body = Buffer.concat([Buffer.from(source), bytecodeOf(source, name)]);
  chunks[name] = [start, Buffer.byteLength(source), body.length];
  bodies.push(body);
  start += body.length;
}
const index = JSON.stringify({ node: process.version + process.arch, chunks });
const head = String(index.length).padStart(INDEX_DIGITS) + index;
writeFileSync(
  join(directory, 'main.bundle'),
  Buffer.concat([Buffer.from(head), ...bodies, Buffer.from(INLINED.map(licenceOf).join(''))]),
);
writeFileSync(entry, LOADER);
