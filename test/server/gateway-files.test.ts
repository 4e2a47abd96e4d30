import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test, vi } from 'vitest';
import { testGateway } from '../support/gateway.js';

const MIB = 2 ** 20;
const open = async (options = {}, terms = {}) => (await testGateway(options)).workspace('task', terms);
const usedBytes = async (owner) => (await owner.get()).json.quotas.find(({ prefix }) => prefix === '/').usedBytes;
const names = async (owner, path) => (await owner.get(`/list${path}`)).json.entries.map(({ name }) => name);

/** Sends a request as it is written, which fetch would mend or refuse. */
function raw({ url, token }, method, path, headers = '') {
  const { port, pathname } = new URL(url);
  const socket = connect(Number(port), '127.0.0.1').on('error', () => {});
  socket.write(`${method} ${pathname}${path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\n${headers}\r\n`);
  const status = async () => Number(String((await once(socket, 'data'))[0]).split(' ')[1]);
  return { socket, status: () => status().finally(() => socket.destroy()) };
}

test.each([0, 1000, 3 * MIB + 1])('a file of %i bytes comes back whole, and never as active content', async (size) => {
  const owner = await open();
  const bytes = randomBytes(size);
  const written = await owner.put('/files/scratch/a/page.html?mode=755', bytes);
  expect(written.json).toMatchObject({ type: 'file', size, mode: 0o755 });
  const read = await owner.get('/files/scratch/a/page.html');
  expect(read.bytes.equals(bytes)).toBe(true);
  expect(Object.fromEntries(read.headers)).toMatchObject({
    etag: written.json.etag,
    'content-type': 'application/octet-stream',
    'content-disposition': 'attachment',
    'x-content-type-options': 'nosniff',
  });
  expect((await owner.send('HEAD', '/files/scratch/a/page.html')).headers.get('content-length')).toBe(String(size));
  expect((await owner.get('/files/scratch/a/page.html', { 'If-None-Match': written.json.etag })).status).toBe(304);
  expect((await owner.delete('/files/scratch/a?recursive')).status).toBe(204);
  expect((await owner.get('/files/scratch/a/page.html')).json).toMatchObject({ status: 404, code: 'ENOENT' });
});

test('ranges are served, and text is compressed only for those who accept it', async () => {
  const owner = await open();
  const text = '0123456789'.repeat(300_000);
  await owner.put('/files/scratch/t', text);
  const part = (Range, more = {}) => owner.get('/files/scratch/t', { Range, ...more });
  expect(await part('bytes=2-4')).toMatchObject({ status: 206, text: '234' });
  expect((await part('bytes=-2')).headers.get('content-range')).toBe('bytes 2999998-2999999/3000000');
  expect((await part('bytes=5-')).text === text.slice(5)).toBe(true);
  expect((await part('bytes=3000000-')).status).toBe(416);
  expect((await part('bytes=2-4', { 'If-Range': '"old"' })).status).toBe(200);
  for (const [accepted, used] of [
    ['gzip', 'gzip'],
    ['gzip;q=0', null],
    ['identity', null],
  ]) {
    const read = await owner.get('/files/scratch/t', { 'Accept-Encoding': accepted });
    expect([read.headers.get('content-encoding'), read.text === text]).toEqual([used, true]);
  }
});

test('any name can be stored, and a listing pages through them in the order of their bytes', async () => {
  const owner = await open();
  for (const name of ['%ff', 'a%20b%3F%23', '%25', 'line%0Abreak', '%C3%A9'])
    expect((await owner.put(`/files/scratch/${name}`, name)).status).toBe(200);
  expect((await owner.get('/files/scratch/%FF')).text).toBe('%ff');
  const first = (await owner.get('/list/scratch?limit=2')).json;
  expect([first.entries.map(({ name }) => name), first.next]).toEqual([['%', 'a b?#'], 'a b?#']);
  expect(await names(owner, `/scratch?after=${encodeURIComponent(first.next)}`)).toEqual([
    'line\nbreak',
    'é',
    '\udcff',
  ]);
  expect(await names(owner, '/')).toContain('input');
  expect((await owner.get('/stat/')).json.type).toBe('directory');
});

test('each op changes the tree as its system call does', async () => {
  const owner = await open();
  const op = async (op, path, more = {}) => (await owner.post('/ops', { op, path: `/scratch/${path}`, ...more })).json;
  await owner.put('/files/scratch/a', 'one two');
  expect(await op('mkdir', 'd/e', { recursive: true })).toMatchObject({ type: 'directory' });
  expect(await op('rmdir', 'd')).toMatchObject({ status: 409, code: 'ENOTEMPTY' });
  expect(await op('rmdir', 'd/e')).toEqual({});
  expect(await op('edit', 'a', { oldText: 'two', newText: 'three' })).toMatchObject({ replacements: 1, size: 9 });
  expect(await op('copy', 'a', { to: '/scratch/d/b' })).toMatchObject({ size: 9 });
  expect(await op('rename', 'd/b', { to: '/scratch/a', overwrite: false })).toMatchObject({ code: 'EEXIST' });
  expect(await op('symlink', 's', { target: 'a' })).toMatchObject({ type: 'symlink', target: 'a' });
  expect(await op('link', 'h', { target: '/scratch/a' })).toMatchObject({ nlink: 2 });
  expect(await op('chmod', 'a', { mode: 0o600 })).toMatchObject({ mode: 0o600 });
  expect(await op('truncate', 'h', { size: 3 })).toMatchObject({ size: 3 });
  expect(await op('utimes', 'a', { mtimeMs: 5000 })).toMatchObject({ mtimeMs: 5000 });
  expect((await owner.get('/files/scratch/s')).text).toBe('one');
  expect(await op('shred', 'a')).toMatchObject({ status: 400, code: 'EINVAL' });
});

test('a plain copy keeps a link a link and makes the parents, as cp does', async () => {
  const owner = await open();
  await owner.post('/ops', { op: 'symlink', path: '/scratch/link', target: 'nowhere' });
  const { json } = await owner.post('/ops', { op: 'copy', path: '/scratch/link', to: '/scratch/a/b' });
  expect(json).toMatchObject({ type: 'symlink', target: 'nowhere' });
});

test('an exclusive write or upload does not go through a dangling link', async () => {
  const owner = await open();
  const exclusive = { 'If-None-Match': '*' };
  await owner.post('/ops', { op: 'symlink', path: '/scratch/link', target: 'missing/file' });
  const upload = { path: '/scratch/link', size: 1, sha256: '0'.repeat(64) };
  expect((await owner.put('/files/scratch/link', 'x', exclusive)).json).toMatchObject({ status: 412, code: 'EEXIST' });
  expect((await owner.post('/uploads', upload, exclusive)).json).toMatchObject({ status: 412, code: 'EEXIST' });
  expect(await names(owner, '/scratch')).toEqual(['link']);
});

test.each([10, 2 * MIB])('of writers of %i bytes who name the same version, one wins', async (size) => {
  const owner = await open();
  const { etag } = (await owner.put('/files/artifacts/f', 'first', { 'If-None-Match': '*' })).json;
  expect((await owner.put('/files/artifacts/f', 'x', { 'If-None-Match': '*' })).json).toMatchObject({
    status: 412,
    code: 'EEXIST',
  });
  const write = (fill) => owner.put('/files/artifacts/f', Buffer.alloc(size, fill), { 'If-Match': etag });
  const statuses = (await Promise.all([0, 1, 2, 3].map(write))).map(({ status }) => status);
  expect(statuses.toSorted()).toEqual([200, 412, 412, 412]);
  expect((await owner.get('/files/artifacts/f')).bytes[0]).toBe(statuses.indexOf(200));
  expect((await owner.delete('/files/artifacts/f', { 'If-Match': etag })).status).toBe(412);
  expect(await usedBytes(owner)).toBe(size);
});

test('a retry with the same key has one effect and the same answer, and the key belongs to its token', async () => {
  const owner = await open();
  const key = { 'Idempotency-Key': 'k' };
  const answers = await Promise.all([1, 2, 3].map(() => owner.put('/files/scratch/log?append', 'a', key)));
  expect(new Set(answers.map(({ text }) => text)).size).toBe(1);
  expect((await owner.put('/files/scratch/log?append', 'b', key)).status).toBe(422);
  await (await owner.agent()).put('/files/scratch/log?append', 'c', key);
  expect((await owner.get('/files/scratch/log')).text).toBe('ac');
  for (const _attempt of [1, 2])
    expect((await owner.delete('/files/scratch/log', { 'Idempotency-Key': 'd' })).status).toBe(204);
});

test('a streamed write can be retried although it has filled the quota and broken its own condition', async () => {
  const owner = await open({}, { policy: { quotas: [{ bytes: '5MiB' }] } });
  const write = (size, name) =>
    owner.put(`/files/artifacts/${name}`, Buffer.alloc(size), { 'Idempotency-Key': name, 'If-None-Match': '*' });
  const [first, rival] = await Promise.all([write(2 * MIB, 'a'), write(2 * MIB, 'a')]);
  expect([first.status, rival.text]).toEqual([200, first.text]);
  expect((await write(3 * MIB, 'b')).text).toBe((await write(3 * MIB, 'b')).text);
  expect((await write(2 * MIB, 'c')).json).toMatchObject({ status: 507, code: 'EDQUOT' });
  expect(await usedBytes(owner)).toBe(5 * MIB);
});

test('a path that could mean another is refused, however it is spelled', async () => {
  const owner = await open();
  for (const path of ['../x', '%2e%2e/x', '.%2E/x', '%2e', '..%2fx', 'a%2F..%2Fb', 'a%00', 'a%zz', '..\\x'])
    expect([path, await raw(owner, 'PUT', `/files/scratch/${path}`).status()]).toEqual([path, 400]);
  expect((await owner.post('/ops', { op: 'mkdir', path: '/scratch/../x' })).status).toBe(400);
  expect((await owner.put(`/files/scratch/${'n'.repeat(256)}`, '')).json.code).toBe('ENAMETOOLONG');
  expect((await owner.post('/ops', '{')).status).toBe(400);
  expect(await names(owner, '/scratch')).toEqual([]);
});

test('a body that is too large, wrong, slow or cut short leaves no file and takes no quota', async () => {
  const owner = await open({ settings: { largeFileBytes: 4 * MIB, silenceMs: 1500 } });
  const path = '/files/artifacts/f';
  await owner.put(path, 'old');
  expect(await raw(owner, 'PUT', path, `Content-Length: ${5 * MIB}\r\n`).status()).toBe(413);
  expect(await raw(owner, 'POST', '/ops', `Content-Length: ${9 * MIB}\r\n`).status()).toBe(413);
  expect(await raw(owner, 'PUT', path, 'Content-Length: -1\r\n').status()).toBe(400);
  const endless = raw(owner, 'PUT', path, 'Transfer-Encoding: chunked\r\n');
  endless.socket.write(`500000\r\n${'x'.repeat(4 * MIB + 1)}`);
  expect(await endless.status()).toBe(413);

  const digest = { 'Content-Digest': `sha-256=:${createHash('sha256').update('right').digest('base64')}:` };
  for (const wrong of ['wrong', Buffer.alloc(2 * MIB)]) expect((await owner.put(path, wrong, digest)).status).toBe(400);

  const begin = (sent) => {
    const request = raw(owner, 'PUT', path, `Content-Length: ${sent + 10}\r\n`);
    request.socket.write(Buffer.alloc(sent));
    return request;
  };
  expect(await Promise.all([begin(10).status(), begin(2 * MIB).status()])).toEqual([408, 408]);
  const vanishing = [begin(10), begin(2 * MIB)];
  await vi.waitFor(async () => expect(await usedBytes(owner)).toBeGreaterThan(MIB), 30_000);
  for (const { socket } of vanishing) socket.destroy();
  await vi.waitFor(async () => expect(await usedBytes(owner)).toBe(3), 30_000);
  expect([(await owner.get(path)).text, await names(owner, '/artifacts')]).toEqual(['old', ['f']]);
  expect((await owner.put(path, 'right', digest)).status).toBe(200);
});

test('a reader who leaves in the middle of a file lets go of it', async () => {
  const owner = await open();
  await owner.put('/files/artifacts/f', randomBytes(8 * MIB));
  expect(await raw(owner, 'GET', '/files/artifacts/f').status()).toBe(200);
  await owner.delete('/files/artifacts/f');
  await vi.waitFor(async () => expect(await usedBytes(owner)).toBe(0), 30_000);
});
