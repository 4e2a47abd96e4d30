// Loaded with --import, it makes Node on Linux pass for the system in $PLATFORM: no /proc, no koffi unless $WITH_KOFFI
// is set, and that system's ways with files. What is touched all the same is noted in $STAND_INS/touched.
import childProcess from 'node:child_process';
import fs from 'node:fs';
import Module from 'node:module';
import os from 'node:os';
import { basename, dirname, join } from 'node:path';

const { PLATFORM, STAND_INS, WITH_KOFFI } = process.env;
const PROGRAMS = ['/sbin/mount', '/sbin/mount_nfs', '/sbin/umount', '/usr/bin/sandbox-exec', '/usr/sbin/netstat'];
const O_NOFOLLOW_ANY = 0x20000000;
const real = { ...fs };
const realpath = fs.realpathSync.native;

function fail(code, what) {
  throw Object.assign(new Error(`${code}: ${what}`), { code, syscall: 'stand-in' });
}

function forbid(what) {
  real.appendFileSync(join(STAND_INS, 'touched'), `${what}\n`);
  fail('ENOENT', what);
}

/** Has `adapt` see, and replace, the arguments of each call. */
function intercept(owner, names, adapt) {
  for (const name of names) {
    const original = owner[name];
    owner[name] = Object.assign(function (...args) {
      return original.apply(this, adapt(...args) ?? args);
    }, original);
  }
}

const standIn = (path) => (PROGRAMS.includes(path) ? join(import.meta.dirname, 'stand-ins', basename(path)) : path);
const fold = (name) => name.normalize('NFD').toLowerCase();

/** As APFS finds a name: in any case, and either Unicode form. */
function onApfs(path) {
  if (typeof path !== 'string' || !path.includes('/project/')) return standIn(path);
  const parent = onApfs(dirname(path));
  try {
    return join(parent, real.readdirSync(parent).find((name) => fold(name) === fold(basename(path))) ?? basename(path));
  } catch {
    return path;
  }
}

function openOnMac(path, flags, ...rest) {
  if (typeof flags !== 'number' || !(flags & O_NOFOLLOW_ANY)) return undefined;
  if (flags & fs.constants.O_NOFOLLOW) fail('EINVAL', path);
  const existing = flags & fs.constants.O_CREAT ? dirname(path) : path;
  if (realpath(existing) !== existing) fail('ELOOP', path);
  real.appendFileSync(join(STAND_INS, 'opened-without-links'), `${path}\n`);
  return [path, flags & ~O_NOFOLLOW_ANY, ...rest];
}

function flushOnWindows(fd) {
  const flags = Number.parseInt(/flags:\s*(\d+)/.exec(readProc(`/proc/self/fdinfo/${fd}`))[1], 8);
  if ((flags & 3) === fs.constants.O_RDONLY) fail('EPERM', 'fsync');
}

let isOurs = false;
function readProc(path) {
  isOurs = true;
  try {
    return real.readFileSync(path, 'utf8');
  } finally {
    isOurs = false;
  }
}

if (WITH_KOFFI) Module.createRequire(import.meta.url)('koffi');
else intercept(Module, ['_load'], (name) => (name === 'koffi' ? forbid(name) : undefined));
const LOOKS = ['existsSync', 'lstatSync', 'openSync', 'readdirSync', 'readFileSync', 'readlinkSync', 'statSync'];
const noProc = (path) => (!isOurs && /^\/(proc|sys)\//.test(String(path)) ? forbid(path) : undefined);
intercept(fs, LOOKS, noProc);
intercept(fs.promises, ['open', 'readFile'], noProc);

if (PLATFORM === 'darwin') {
  intercept(fs, ['openSync'], openOnMac);
  intercept(fs, [...LOOKS, 'mkdirSync'], (path, ...rest) => [onApfs(path), ...rest]);
  intercept(fs, ['renameSync'], (from, to) => [onApfs(from), onApfs(to)]);
  intercept(childProcess, ['execFile', 'execFileSync'], (program, ...rest) => [standIn(program), ...rest]);
  intercept(childProcess, ['spawn'], (program, args, options) => [
    standIn(program),
    args.map(standIn),
    { ...options, env: { ...(options?.env ?? process.env), STAND_INS } },
  ]);
  // Its own promisified form would pass by the above.
  const { execFile } = childProcess;
  childProcess.execFile = (...args) => execFile(...args);
  // A Mac's name changes with its network.
  os.hostname = () => `host-${process.pid}`;
} else {
  for (const name of ['getuid', 'geteuid', 'getgid', 'getegid']) process[name] = undefined;
  intercept(fs, ['fsyncSync'], flushOnWindows);
  const handle = await fs.promises.open(import.meta.filename);
  const prototype = Object.getPrototypeOf(handle);
  const { sync } = prototype;
  prototype.sync = async function () {
    flushOnWindows(this.fd);
    return sync.call(this);
  };
  await handle.close();
}
Module.syncBuiltinESMExports();
Object.defineProperty(process, 'platform', { value: PLATFORM });
