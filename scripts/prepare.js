// npm runs this before packing, and in its temporary clone when it installs from a git URL.
import { copyFileSync, existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fail, installedTool, ROOT, say, succeeds } from './commands.js';
import { compile } from './compile.js';

function fetchPackages(directory, ...args) {
  const local = ['--global=false', '--location=project', `--prefix=${directory}`];
  if (!succeeds(['npm', ...args, ...local, '--ignore-scripts'])) {
    fail('The npm packages could not be installed.', "npm's own message is above.");
  }
}

// With `-g`, the `npm install` that npm runs in its clone is global too. It replaces the package's place, and the
// dependencies already unpacked there, with a link to the clone.
// npm would unpack through the link and then delete the clone, leaving nothing installed.
function undoLinkToClone() {
  const { _PACOTE_NO_PREPARE_: inNpmClone, npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  if (!inNpmClone || !prefix) return;
  const place = join(prefix, 'lib/node_modules', name);
  if (!existsSync(place) || !lstatSync(place).isSymbolicLink() || realpathSync(place) !== realpathSync(ROOT)) return;
  unlinkSync(place);
  mkdirSync(place);
  for (const file of ['package.json', 'package-lock.json']) copyFileSync(join(ROOT, file), join(place, file));
  // npm passes its own --include=dev down, and that would outrank --omit.
  fetchPackages(place, 'ci', '--include=optional', '--omit=dev');
}

if (!existsSync(installedTool('tsc'))) {
  say('Installing the compiler and the type definitions');
  fetchPackages(ROOT, 'install', '--include=dev', '--no-save');
}
if (!compile()) fail('The build failed.');
undoLinkToClone();
