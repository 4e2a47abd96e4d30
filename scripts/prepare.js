// npm runs this before packing, and in its temporary clone when it installs from a git URL.
import {
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  renameSync,
  rmSync,
  unlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { fail, installedTool, ROOT, say, succeeds } from './commands.js';
import { compile } from './compile.js';

function fetchPackages(directory, ...args) {
  const local = ['--global=false', '--location=project', `--prefix=${directory}`];
  // A global install may be given --allow-scripts, which npm passes down and then refuses in a project.
  const env = { ...process.env, npm_config_allow_scripts: undefined };
  if (!succeeds(['npm', ...args, ...local, '--ignore-scripts'], { env })) {
    fail('The npm packages could not be installed.', "npm's own message is above.");
  }
}

// With `-g`, the `npm install` that npm runs in its clone is global too, and replaces the package's place with a link
// to the clone. Meanwhile npm goes on unpacking the dependencies there. It would then delete the clone, and all with it.
function cutLinkToClone() {
  const { _PACOTE_NO_PREPARE_: inNpmClone, npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  if (!inNpmClone || !prefix) return undefined;
  const place = join(prefix, 'lib/node_modules', name);
  if (!existsSync(place) || !lstatSync(place).isSymbolicLink() || realpathSync(place) !== realpathSync(ROOT))
    return undefined;
  unlinkSync(place);
  mkdirSync(place, { recursive: true });
  // What came through the link is half unpacked.
  remove(join(ROOT, 'node_modules'));
  return place;
}

/** They are fetched apart and then moved in, since npm may still be writing to `place`. */
function restoreDependencies(place) {
  const staging = mkdtempSync(join(place, '.staging-'));
  for (const file of ['package.json', 'package-lock.json']) copyFileSync(join(ROOT, file), join(staging, file));
  // npm passes its own --include=dev down, and that would outrank --omit.
  fetchPackages(staging, 'ci', '--include=optional', '--omit=dev');
  const modules = join(place, 'node_modules');
  if (existsSync(modules)) renameSync(modules, join(staging, 'half-unpacked'));
  renameSync(join(staging, 'node_modules'), modules);
  remove(staging);
}

const remove = (directory) => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });

const place = cutLinkToClone();
if (!existsSync(installedTool('tsc'))) {
  say('Installing the compiler and the type definitions');
  fetchPackages(ROOT, 'install', '--include=dev', '--no-save');
}
if (!compile()) fail('The build failed.');
if (place) restoreDependencies(place);
