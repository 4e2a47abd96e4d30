import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fail, ROOT, say, succeeds } from './commands.js';
import { installFromConda } from './conda.js';
import { installGuest } from './linux-guest.js';
import { installMinio } from './minio.js';
import { installSystemPackages } from './system-packages.js';

const SQLITE = 'better-sqlite3-multiple-ciphers';
const PYTHON_PACKAGES =
  'python=3.11 httpx httpx-sse fsspec ruff mypy pandas matplotlib-base hatchling python-build pip'.split(' ');

const readJson = (...path) => JSON.parse(readFileSync(join(ROOT, ...path), 'utf8'));

/** Installs whatever is missing to run Sluice, and for the other purposes named: `test`, `bench`. */
export function setUp(...purposes) {
  // A Mac comes with all that a run needs.
  if (process.platform === 'linux') installSystemPackages(['run', ...purposes]);
  else if (process.platform !== 'darwin') fail(`The sandbox needs Linux or macOS, and this is ${process.platform}.`);
  else if (purposes.length > 0) fail('The tests and the benchmark need Linux.', 'To check a Mac: .ci/macos');
  if (purposes.includes('test') || purposes.includes('bench')) installMinio();
  if (purposes.includes('test') || purposes.includes('bench')) installGuest();
  // Distributions' own are too old for reftables.
  if (purposes.includes('test')) installFromConda('git');
  // Toolchains to set into a home directory.
  if (purposes.includes('test')) {
    installFromConda('node', 'nodejs=22');
    installFromConda('python');
    installFromConda('python3', 'pandas', 'python-duckdb', 'openpyxl', 'pyarrow');
    installFromConda('cargo', 'rust');
    // A distribution's package would also start it as a service.
    installFromConda('sshd', 'openssh');
  }
  // All that the Python package and its example need.
  if (purposes.length > 0) installFromConda('pytest', 'pytest', ...PYTHON_PACKAGES);
  if (purposes.includes('bench')) installFromConda('rclone');

  if (!existsSync(join(ROOT, 'node_modules'))) {
    npm('Installing the npm packages; compiling SQLite can take a few minutes', 'ci', '--include=dev');
  } else if (!matchesLockfile()) {
    // Unlike `npm ci`, this keeps the compiled SQLite.
    npm('Bringing the npm packages in line with the lockfile', 'install', '--no-save', '--include=dev');
  }
  if (!succeeds([process.execPath, '-e', `new (require('${SQLITE}'))(':memory:')`], { stdio: 'ignore' })) {
    npm('Compiling SQLite for this version of Node; it can take a few minutes', 'rebuild', SQLITE);
  }
}

export function matchesLockfile(directory = '.') {
  return Object.entries(readJson(directory, 'package-lock.json').packages).every(([path, { version, optional }]) => {
    if (path === '') return true;
    const manifest = join(directory, path, 'package.json');
    return existsSync(join(ROOT, manifest)) ? readJson(manifest).version === version : optional;
  });
}

export function npm(message, ...args) {
  say(message);
  if (!succeeds(['npm', ...args])) fail(`"npm ${args.join(' ')}" failed.`, 'Its own message is above.');
}
