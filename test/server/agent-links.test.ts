import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { testGateway } from '../support/gateway.js';
import { temporaryDirectory } from '../support/temporary.js';

const refused = { code: 'EACCES', message: expect.stringContaining('agents may not read') };

async function channel(options = {}) {
  const workspace = await Workspace.open({ path: join(temporaryDirectory(), 'w.db'), channel: true, ...options });
  onTestFinished(() => workspace.close());
  await workspace.fs.writeFile('/private/key', 'secret');
  await workspace.fs.writeFile('/input/data', 'data');
  return { workspace, owner: workspace.fs, agent: workspace.agent('ann').fs };
}

test("the owner's download follows an agent's link only to what agents may read", async () => {
  const owner = await (await testGateway()).workspace();
  const agent = await owner.agent();
  await owner.put('/files/private/key', 'secret');
  await owner.put('/files/private/large', Buffer.alloc(2 ** 21));
  await owner.put('/files/input/data', 'data');
  const links = { key: '/private/key', large: '../private/large', directory: '/private', data: '/input/data' };
  for (const [name, target] of Object.entries(links))
    expect((await agent.post('/ops', { op: 'symlink', path: `/output/${name}`, target })).status).toBe(200);

  for (const route of ['files/output/key', 'files/output/large', 'files/output/directory/key', 'stat/output/key'])
    expect((await owner.get(`/${route}`)).json, route).toMatchObject({ status: 403, code: 'EACCES' });
  expect((await owner.get('/list/output/directory')).status).toBe(403);
  expect((await owner.send('HEAD', '/files/output/key')).status).toBe(403);
  expect((await owner.get('/stat/output/key?follow=false')).json.target).toBe('/private/key');
  expect((await owner.get('/files/output/data')).text).toBe('data');
  expect((await owner.get('/files/private/key')).text).toBe('secret');
});

test("no call of a local owner goes through an agent's link to what agents may not read", async () => {
  const { workspace, owner, agent } = await channel();
  await agent.symlink('/private/key', '/scratch/hop');
  await agent.symlink('/scratch/hop', '/output/report');
  await agent.symlink('/', '/artifacts/root');
  await workspace.snapshot('then');
  for (const call of [
    () => owner.readFile('/output/report'),
    () => owner.readStream('/output/report')[Symbol.asyncIterator]().next(),
    () => owner.open('/output/report'),
    () => owner.copyFile('/output/report', '/output/copy'),
    () => owner.writeFile('/output/report', 'overwritten'),
    () => owner.readFile('/artifacts/root/private/key'),
    () => owner.grep('secret', { path: '/artifacts/root' }),
    async () => (await workspace.at('then')).fs.readFile('/output/report'),
  ])
    await expect(call(), String(call)).rejects.toMatchObject(refused);
  expect(await owner.readFile('/artifacts/root/input/data', 'utf8')).toBe('data');
});

test('links within output/, and links where only the owner can make one, are followed', async () => {
  const { owner, agent } = await channel();
  await agent.writeFile('/output/v2', 'result');
  await agent.symlink('v2', '/output/latest');
  await agent.symlink('/output/v2', '/artifacts/peek');
  await owner.symlink('/private/key', '/input/key');
  await agent.symlink('/input/key', '/output/key');
  expect(await owner.readFile('/output/latest', 'utf8')).toBe('result');
  expect(await owner.readFile('/input/key', 'utf8')).toBe('secret');
  for (const path of ['/artifacts/peek', '/output/key'])
    await expect(owner.readFile(path)).rejects.toMatchObject(refused);
});

test("what decide hides from one agent is not reached through that agent's link", async () => {
  const decide = ({ agent, path }) => (agent === 'ann' && path === '/input/data' ? 'deny' : 'allow');
  const { owner, agent } = await channel({ policy: { decide } });
  await agent.symlink('/input/data', '/output/data');
  await expect(owner.readFile('/output/data')).rejects.toMatchObject(refused);
});
