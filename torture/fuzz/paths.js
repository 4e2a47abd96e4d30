// Names, paths and URLs, each against an oracle: Node's UTF-8 and paths, the URL parser, and the kernel's own walk.
import assert from 'node:assert/strict';
import { isUtf8 } from 'node:buffer';
import { closeSync, constants, mkdirSync, openSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { getSystemErrorName } from 'node:util';
import fc from 'fast-check';
import { FsError, SluiceError } from '../../dist/base/errors.js';
import { checkNewName, compareNames, decodeName, encodeName, longerThan } from '../../dist/base/names.js';
import { ancestorsOf, baseName, canonicalPath, childPath, isWithin, parentPath } from '../../dist/base/paths.js';
import { resolve } from '../../dist/fs/paths/resolve.js';
import { lastErrno, libcFunction } from '../../dist/platform/linux/libc.js';
import { checkRequestPath, decodePath, decodeQuery } from '../../dist/server/gateway/url-paths.js';
import { LocalWorkspace } from '../../dist/workspace/local.js';

const [SYS_OPENAT2, O_PATH, RESOLVE_IN_ROOT] = [437, 0o10000000, 0x10n];
const syscall = libcFunction('long syscall(long number, long directory, const char *path, void *how, size_t size)');

const DIRECTORIES = ['/d', '/d/d', '/d/d/d', '/é'];
const FILES = ['/f', '/d/f', '/d/d/f'];
const TARGETS = {
  up: '..',
  far: '../../../..',
  here: '.',
  root: '/',
  down: 'd/d',
  absolute: '/d/d/',
  file: 'f',
  slashed: 'f/',
  dangling: 'none',
  loop: 'loop',
  twice: 'here/here/up/down',
  many: 'here/'.repeat(19),
};

const pieces = (piece, maxLength) => fc.array(piece, { maxLength, size: 'max' });
const bytes = pieces(
  fc.oneof(
    fc.constantFrom(0, 0x2e, 0x2f, 0x80, 0xa0, 0xbf, 0xc0, 0xc3, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xff).map((n) => [n]),
    fc.nat(255).map((byte) => [byte]),
    fc.string({ unit: 'binary', maxLength: 1 }).map((text) => [...Buffer.from(text)]),
    fc.constantFrom(...'aé\ufeff\ufffd\ue000😀😁'.match(/./gu)).map((text) => [...Buffer.from(text)]),
  ),
  6,
).map((parts) => Buffer.from(parts.flat()));
const units = pieces(fc.constantFrom(...'a/.\0é\ud83d\ude00\udc80\udcc3\udca9\udcff\ufffd'.split('')), 5);
const name = fc.tuple(fc.constantFrom(0, 0, 250), units).map(([length, rest]) => 'n'.repeat(length) + rest.join(''));
const part = fc.oneof(
  { weight: 20, arbitrary: fc.constantFrom('d', 'd', '.', '..', '', 'f') },
  { weight: 20, arbitrary: fc.constantFrom(...Object.keys(TARGETS)) },
  fc.constantFrom('é', 'none', '...', 'n'.repeat(256), './'.repeat(2045)),
);
const path = pieces(part, 7).map((parts) => parts.join('/'));
/** Node's HTTP parser lets only ASCII through. */
const url = pieces(fc.constantFrom(...'/ / . % %2e %2E %2f %5c %00 %c3 %A9 %ff %25 %2 \\ a + = & ;'.split(' ')), 8).map(
  (parts) => `/${parts.join('')}`,
);

/** Resolves to nothing if the input is clearly refused. */
function unlessRefused(parse) {
  try {
    return parse() ?? true;
  } catch (error) {
    if (!(error instanceof SluiceError || error instanceof FsError)) throw error;
  }
}

function checkBytes(a, b) {
  const [first, second] = [decodeName(a), decodeName(b)];
  assert.deepEqual(Buffer.from(encodeName(first)), a);
  let expected = '';
  for (let at = 0, length; at < a.length; at += length ?? 1) {
    length = [1, 2, 3, 4].find((count) => isUtf8(a.subarray(at, at + count)));
    expected += length ? a.toString('utf8', at, at + length) : String.fromCharCode(0xdc00 + a[at]);
  }
  assert.equal(first, expected);
  assert.equal(Math.sign(compareNames(first, second)), Buffer.compare(a, b));
  assert.equal(longerThan(first, b.length), a.length > b.length);
  const escaped = a.toString('hex').replace(/../g, '%$&');
  const isName = a.length > 0 && !a.includes(0) && !a.includes('/') && first !== '.' && first !== '..';
  assert.equal(unlessRefused(() => checkNewName(first)) ?? false, isName);
  const isPath = !a.includes(0) && !/(^|\/)\.\.?(\/|$)/.test(first);
  assert.equal(
    unlessRefused(() => decodePath(`d/${escaped}`)),
    isPath ? posix.resolve(`/d/${first}`) : undefined,
  );
  assert.deepEqual([...decodeQuery(`k=${escaped}&k=`)], [['k', [first, '']]]);
}

function checkName(text, note) {
  if (!unlessRefused(() => checkNewName(text))) return note('name refused');
  assert.ok(encodeName(text).length <= 255);
  assert.equal(decodeName(encodeName(text)), text);
  note('name');
}

function checkText(written, other) {
  const [path, area] = [canonicalPath(written), canonicalPath(other)];
  assert.equal(path, posix.resolve('/', written));
  assert.deepEqual([parentPath(path), baseName(path)], [posix.dirname(path), posix.basename(path)]);
  if (path !== '/') assert.equal(childPath(parentPath(path), baseName(path)), path);
  assert.equal(isWithin(path, area), !/^\.\.(\/|$)/.test(posix.relative(area, path)));
  assert.equal(isWithin(path, area), ['/', path, ...ancestorsOf(path)].includes(area));
}

/** What is let in means the same to a proxy that parses the URL first. */
function checkUrl(sent, note) {
  unlessRefused(() => decodeQuery(sent));
  const path = unlessRefused(() => checkRequestPath(sent) ?? decodePath(sent));
  note(path ? 'url' : 'url refused');
  if (!path) return;
  assert.equal(path, canonicalPath(path));
  assert.equal(decodePath(new URL(`http://host${sent}`).pathname), path);
}

/** Where the kernel gets to, with `root` as its root, or its errno. */
function kernelWalk(root, path, follow) {
  const how = BigUint64Array.of(BigInt(O_PATH | (follow ? 0 : constants.O_NOFOLLOW)), 0n, RESOLVE_IN_ROOT);
  const directory = openSync(root);
  const found = syscall(SYS_OPENAT2, directory, path, how, how.byteLength);
  const code = found < 0 && getSystemErrorName(-lastErrno());
  closeSync(directory);
  // Anybody's rename or mount in the meantime.
  if (code) return code === 'EAGAIN' ? kernelWalk(root, path, follow) : code;
  const reached = readlinkSync(`/proc/self/fd/${found}`);
  closeSync(found);
  return reached.slice(root.length) || '/';
}

export async function property(root, note, atEnd) {
  for (const directory of DIRECTORIES) mkdirSync(root + directory);
  for (const file of FILES) writeFileSync(root + file, '');
  for (const directory of ['', ...DIRECTORIES]) {
    for (const [link, target] of Object.entries(TARGETS)) symlinkSync(target, `${root}${directory}/${link}`);
  }
  const local = await LocalWorkspace.open({ path: ':memory:', base: root });
  atEnd(() => local.close());
  const owner = local.actor();

  async function checkWalk(path, wantsLink) {
    // The callers follow a link that a slash follows, and take the empty path for the root.
    const follow = !wantsLink || path.endsWith('/');
    const walk = async (vfs, caller) => {
      const { attr } = await resolve(vfs, caller, path, { follow });
      return attr ? (await vfs.paths(attr.ino))[0] : 'ENOENT';
    };
    const reached = await owner.transact('read', walk).catch((error) => error.code ?? Promise.reject(error));
    assert.equal(reached, kernelWalk(root, path || '/', follow));
    note(reached.startsWith('/') ? 'found' : reached);
  }

  return fc.asyncProperty(
    bytes,
    bytes,
    name,
    path,
    path,
    url,
    fc.boolean(),
    (a, b, name, path, area, url, wantsLink) => {
      checkBytes(a, b);
      checkBytes(Buffer.concat([a, b]), Buffer.concat([a, b.toReversed()]));
      checkName(name, note);
      checkText(path, area);
      checkUrl(url, note);
      return checkWalk(path, wantsLink);
    },
  );
}
