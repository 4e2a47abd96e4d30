import { createHash, randomBytes } from 'node:crypto';
import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { connect, Gateway } from '../../src/client/index.js';
import { testGateway } from '../support/gateway.js';
import { collect } from '../support/temporary.js';

const MIB = 2 ** 20;
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
const isPart = (url) => url.includes('/v1/blobs');

async function setUp(terms = {}) {
  const running = await testGateway({ settings: { largeFileBytes: MIB } });
  const { token } = await running.tenant();
  const gateway = new Gateway(running.url, { token });
  const owner = await gateway.createWorkspace({ id: 'task', ...terms });
  const granted = await owner.createToken({ agent: 'coder' });
  const agent = (fetch) => connect(owner.url, { token: granted.token, fetch });
  return { gateway, owner, granted, agent, url: running.url };
}

test('a tenant makes, lists and deletes workspaces, and a revoked token stops working', async () => {
  const { gateway, owner, granted, agent } = await setUp();
  await gateway.createWorkspace({ id: 'other' });
  await expect(gateway.createWorkspace({ id: 'other' })).rejects.toMatchObject({ code: 'EEXIST' });
  await gateway.workspace('other').delete();
  expect((await collect(gateway.workspaces())).map(({ id }) => id)).toEqual(['task']);
  await expect(gateway.workspace('other').fs.exists('/a')).rejects.toThrow('no such workspace');
  await owner.revokeToken(granted.id);
  await expect(agent().fs.readdir('/')).rejects.toMatchObject({ code: 'EACCES' });
});

test('a change whose answer is lost has one effect, and Retry-After is obeyed', async () => {
  const { agent } = await setUp();
  const times = [];
  const { fs } = agent(async (url, init) => {
    const response = await fetch(url, init);
    if (init.method !== 'PUT') return response;
    if (times.push(Date.now()) === 1) throw new TypeError('fetch failed');
    return times.length === 2 ? new Response('', { status: 429, headers: { 'Retry-After': '1' } }) : response;
  });
  await fs.appendFile('/scratch/log', 'once');
  expect(await fs.readFile('/scratch/log', 'utf8')).toBe('once');
  expect(times[2] - times[1]).toBeGreaterThanOrEqual(1000);
});

test('a large stream goes around the gateway without the token, and both ways resume', async () => {
  const { agent, granted } = await setUp();
  const data = randomBytes(33 * MIB);
  const signed = [];
  const { fs } = agent(async (url, init) => {
    if (!isPart(url)) return fetch(url, init);
    const turn = signed.push(init) && signed.filter(({ method }) => method === init.method).length;
    if (init.method === 'PUT' && turn === 3) throw new TypeError('fetch failed');
    const response = await fetch(url, init);
    if (init.method === 'PUT' || turn > 1) return response;
    let passed = 0;
    const cut = new TransformStream({
      transform: (piece, out) => (passed++ < 20 ? out.enqueue(piece) : out.error(new TypeError('terminated'))),
    });
    return new Response(response.body.pipeThrough(cut), response);
  });
  const progress = [];
  async function* pieces() {
    for (let offset = 0; offset < data.length; offset += MIB) yield data.subarray(offset, offset + MIB);
  }
  await fs.writeFile('/scratch/big', pieces(), { onProgress: (...told) => progress.push(told) });
  expect(sha256(await fs.readFile('/scratch/big'))).toBe(sha256(data));
  expect(progress.at(-1)).toEqual([data.length, data.length]);
  expect(signed.map(({ method }) => method).join()).toBe('PUT,PUT,PUT,PUT,PUT,PUT,GET,GET');
  expect(JSON.stringify(signed.map(({ headers }) => headers))).not.toContain(granted.token);
});

test('an upload that is given up leaves no file and holds no quota', async () => {
  const { owner, agent } = await setUp();
  const used = async () => (await owner.info()).quotas.map(({ usedBytes }) => usedBytes);
  const [before, stop] = [await used(), new AbortController()];
  const writing = agent().fs.writeFile('/scratch/big', randomBytes(2 * MIB), {
    signal: stop.signal,
    onProgress: () => stop.abort(),
  });
  await expect(writing).rejects.toMatchObject({ name: 'AbortError' });
  expect(await owner.fs.readdir('/scratch')).toEqual([]);
  expect(await used()).toEqual(before);
});

test('ifMatch refuses a write over another version, small or large', async () => {
  const { fs } = (await setUp()).agent();
  await fs.writeFile('/scratch/a', 'one');
  const { etag } = await fs.stat('/scratch/a');
  await fs.writeFile('/scratch/a', 'two', { ifMatch: etag });
  for (const content of ['three', randomBytes(2 * MIB)])
    await expect(fs.writeFile('/scratch/a', content, { ifMatch: etag })).rejects.toMatchObject({ code: 'ESTALE' });
  expect(await fs.readFile('/scratch/a', 'utf8')).toBe('two');
});

test('a watch hears of changes below its path', async () => {
  const { owner, agent } = await setUp();
  await owner.fs.writeFile('/scratch/elsewhere', '');
  await owner.fs.mkdir('/artifacts/news');
  for await (const event of agent().fs.watch('/artifacts', { after: 0 })) {
    expect(event).toMatchObject({ op: 'mkdir', path: '/artifacts/news' });
    break;
  }
  expect.assertions(1);
});

test('the client bundles for a browser, and sends a large file there with no Buffer or process', async () => {
  const { owner, granted } = await setUp();
  const { outputFiles } = await build({
    entryPoints: [new URL('../../src/client/index.ts', import.meta.url).pathname],
    ...{ bundle: true, platform: 'browser', format: 'iife', globalName: 'sluice', write: false },
  });
  const web = { fetch, URL, Blob, TextEncoder, TextDecoder, AbortController, AbortSignal, Uint8Array, crypto };
  const sluice = runInNewContext(`${outputFiles[0].text}; sluice`, { ...web, setTimeout, clearTimeout });
  const { fs } = sluice.connect(owner.url, { token: granted.token });
  const data = randomBytes(2 * MIB);
  await fs.writeFile('/scratch/big', new Blob([data]));
  expect(sha256(await fs.readFile('/scratch/big'))).toBe(sha256(data));
  await fs.writeFile('/scratch/text', 'é');
  expect(await fs.readFile('/scratch/text', 'utf8')).toBe('é');
  await expect(fs.readFile('/scratch/text', 'hex')).rejects.toMatchObject({ code: 'ENOTSUP' });
});
