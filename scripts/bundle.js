// `node bundle.js DIRECTORY/main.js` makes the compiled command start sooner. Its modules are joined in main.bundle.js,
// V8's bytecode for them goes in main.bundle.cache, and main.js becomes the few lines that run the two.
// What `import()` loads on use still runs only then.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';

const require = createRequire(import.meta.url);
const entry = realpathSync(process.argv[2]);
const directory = dirname(entry);
/** Every command needs these. Other packages stay outside. */
const INLINED = ['commander', 'parse-duration'];

// V8 knows a cache's source only by its length, so the cache starts with the source's hash and the Node that wrote it.
// Any other Node compiles the source as usual.
const LOADER = `#!/usr/bin/env node
const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);
const { readFileSync } = require('node:fs');
const filename = import.meta.dirname + '/main.bundle.js';
const source = readFileSync(filename, 'utf8');
const cache = readFileSync(import.meta.dirname + '/main.bundle.cache');
const stamp = source.slice(-64) + process.version + process.arch;
const cachedData = cache.toString('utf8', 0, stamp.length) === stamp ? cache.subarray(stamp.length) : undefined;
// As in Node, the default import of a CommonJS package that has none is the package. The copy drops __esModule.
const withDefault = (exports) => (exports.__esModule && !('default' in exports) ? { ...exports } : exports);
const module = {};
const start = new (require('node:vm').Script)(source, { filename, cachedData }).runInThisContext();
start(module, (name) => withDefault(require(name)), import.meta.url);
await module.exports.default;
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
    format: 'cjs',
    platform: 'node',
    target: 'node20.19',
    supported: { 'dynamic-import': false },
    logOverride: { 'empty-import-meta': 'error' },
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
  let code = outputFiles[0].text.replace(/^#!.*/, '');
  let licences = '';
  for (const name of INLINED) {
    const home = dirname(require.resolve(name));
    const licence = readdirSync(home).find((file) => /^license/i.test(file));
    code = code.replaceAll(relative(directory, home), name);
    licences += `/* Includes ${name}: ${readFileSync(join(home, licence), 'utf8')} */\n`;
  }
  return `(function (module, require, bundleUrl) {${code}})\n${licences}`;
}

function bytecodeOf(source) {
  setFlagsFromString('--no-lazy');
  const script = new Script(source, { filename: 'main.bundle.js' });
  // A cache is only accepted under the flags that it was written under.
  setFlagsFromString('--lazy');
  return script.createCachedData();
}

const code = await joinModules().catch((error) => {
  // esbuild has printed the errors that it lists.
  if (error.errors) process.exit(1);
  throw error;
});
const hash = createHash('sha256').update(code).digest('hex');
const source = `${code}// ${hash}`;
const stamp = hash + process.version + process.arch;
writeFileSync(join(directory, 'main.bundle.js'), source);
writeFileSync(join(directory, 'main.bundle.cache'), Buffer.concat([Buffer.from(stamp), bytecodeOf(source)]));
writeFileSync(entry, LOADER);
