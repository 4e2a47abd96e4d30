import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { Workspace } from '../../src/index.js';
import { remember } from '../../src/run/settings/remembered.js';
import { fork } from '../../src/workspace/fork.js';
import { projectWith, resolved } from '../support/settings.js';

const optionsOf = async (local, given = {}) => (await resolved(local, given)).options;

test('with nothing set, a run gets what it was given and says nothing', async () => {
  const local = await projectWith({ own: { net: 'proxy', mode: 'fuse', allow: [] } }).open();
  expect((await resolved(local, { cwd: 'a', pids: 3 })).notices).toEqual([]);
  expect(await optionsOf(await projectWith().open(), { cwd: 'a', pids: 3 })).toEqual({ cwd: 'a', pids: 3 });
});

test("flags come first, then the workspace, then the project's file, then the person's", async () => {
  const project = projectWith({
    own: { timeoutMs: 9, pids: 9, cpus: 9, memory: '1GiB', env: { A: 'own', B: 'own', C: 'own' } },
    theirs: { timeoutMs: 3, pids: 3, cpus: 3, env: { A: 'theirs', B: 'theirs' } },
  });
  await Workspace.trust(project.dir);
  const local = await project.open();
  await remember(local, { timeoutMs: 2, pids: 2 });
  const { options, notices } = await resolved(local, { timeoutMs: 1, pids: undefined, env: { A: 'given' } });
  expect(options).toEqual({
    timeoutMs: 1,
    pids: 2,
    cpus: 3,
    memory: 2 ** 30,
    env: { A: 'given', B: 'theirs', C: 'own' },
  });
  expect(notices).toEqual([
    expect.stringMatching(/^Remembered: pids 2\. From sluice\.json: cpus 3; env A, B\. From .*json: memory 1 GiB; env/),
  ]);
});

test('the network and its hosts are decided together', async () => {
  const local = await projectWith({ own: { net: 'proxy', allowHosts: ['a.example'] } }).open();
  expect(await optionsOf(local, { net: 'none' })).toEqual({ net: 'none' });
  await remember(local, { allowHosts: ['b.example'] });
  expect(await optionsOf(local)).toEqual({ allowHosts: ['b.example'] });
  await remember(local, { net: 'none' });
  expect(await optionsOf(local, { allowHosts: [] })).toMatchObject({ net: 'none', allowHosts: [] });
  expect(await optionsOf(local)).toEqual({ net: 'none' });
});

test("a remembered port is not published on the host's own network", async () => {
  const local = await projectWith().open();
  await remember(local, { publish: [3000] });
  expect(await optionsOf(local, { net: 'host' })).toEqual({ net: 'host' });
});

test('a workspace adds to what it remembers, never keeps variables, and forgets on a reset', async () => {
  const project = projectWith();
  const local = await project.open();
  await remember(local, { net: 'host', allow: [project.data], env: { A: 'b' }, agent: 'x' });
  await remember(local, { defaultAllows: false });
  expect(await optionsOf(local)).toEqual({ net: 'host', allow: [project.data], defaultAllows: false });
  expect(await resolved(local, { reset: true })).toEqual({ options: { reset: true }, notices: [] });
  await remember(local, { reset: true, pids: 4 });
  expect(await optionsOf(local)).toEqual({ pids: 4 });
  await remember(local, { reset: true });
  expect(await optionsOf(local)).toEqual({});
});

test('nothing is written if nothing changes', async () => {
  const local = await projectWith({ theirs: { policy: {} } }).open();
  await resolved(local);
  await remember(local, { net: 'none', pids: 4 });
  const write = vi.spyOn(local, 'write');
  for (const given of [{}, { pids: 4 }, { reset: true, pids: 4, net: 'none' }]) await remember(local, given);
  await resolved(local);
  expect(write).not.toHaveBeenCalled();
});

test('a restore leaves what is remembered, and a fork has it too', async () => {
  const project = projectWith();
  const local = await project.open();
  await using workspace = await Workspace.open({ path: local.path });
  await workspace.snapshot('before');
  await workspace.fs.writeFile('/a', 'a');
  await remember(local, { net: 'host' });
  await workspace.restore('before');
  expect(await optionsOf(local)).toEqual({ net: 'host' });
  const path = await fork(local, { id: 'copy', at: 'before' });
  expect(await optionsOf(await project.open({ path }))).toEqual({ net: 'host' });
});

test('a path that is gone is skipped with a notice, and so is a remembered one that has become a link', async () => {
  const project = projectWith({ own: { read: ['~/gone', '~/data'] } });
  const local = await project.open();
  const cache = join(project.root, 'cache');
  mkdirSync(cache);
  await remember(local, { allow: [cache] });
  rmSync(cache, { recursive: true });
  expect((await resolved(local)).notices).toContain(`Skipped allow ${cache}, which does not exist.`);
  symlinkSync(project.user, cache);
  const { options, notices } = await resolved(local);
  expect(options).toEqual({ allow: [], read: [project.data] });
  expect(notices.join('\n')).toMatch(/cache, which now leads to .*gone, which does not exist/s);
});

test('a channel takes nothing from the files, but remembers', async () => {
  const local = await projectWith({ own: { net: 'host', policy: {} } }).open({ channel: true });
  expect(await resolved(local)).toEqual({ options: {}, notices: [] });
  expect((await local.accessConfig()).stored.policy).toBeUndefined();
  await remember(local, { net: 'proxy' });
  expect(await resolved(local)).toEqual({ options: { net: 'proxy' }, notices: ['Remembered: net proxy.'] });
  vi.stubEnv('SLUICE_HOME', join(process.env.HOME, 'other'));
  expect(await optionsOf(local)).toEqual({});
});

test("the files' policy goes only to a workspace that has none", async () => {
  const project = projectWith({ theirs: { policy: { openFiles: 5 } } });
  const local = await project.open();
  expect((await resolved(local)).notices).toEqual(['From sluice.json: policy.']);
  project.write('sluice.json', '{"policy": {"openFiles": 6}}');
  expect((await resolved(local)).notices).toEqual([]);
  expect((await local.accessConfig()).policy.openFiles).toBe(5);
});

test("the workspace's own version of sluice.json does not count, and the untrusted keys of the host's are named", async () => {
  const local = await projectWith({ theirs: { net: 'none', read: ['~/data'], publish: [1] } }).open();
  await using workspace = await Workspace.open({ path: local.path });
  await workspace.agent('a').fs.writeFile('/sluice.json', '{}');
  expect(await resolved(local, { publish: [2] })).toEqual({
    options: { net: 'none', publish: [2] },
    notices: ['From sluice.json: net none.', 'Left out read of sluice.json, until you run: sluice trust'],
  });
});

test("from someone else's workspace only what narrows counts, even after a run of one's own", async () => {
  const project = projectWith({ own: { pids: 10 } });
  const local = await project.open();
  await remember(local, { net: 'host', allow: [project.data], pids: 99, cpus: 1 });
  vi.stubEnv('SLUICE_HOME', join(project.root, 'mine'));
  const { options, notices } = await resolved(local);
  expect(options).toEqual({ pids: 10, cpus: 1 });
  expect(notices[1]).toContain('Left out net, allow, pids');
  await remember(local, { publish: [3000] });
  expect(await optionsOf(local)).toEqual({ pids: 10, cpus: 1, publish: [3000] });
  await remember(local, { net: 'host' });
  expect(await optionsOf(local)).toEqual({ pids: 10, cpus: 1, net: 'host' });
});

test('remembered settings that were edited in the file widen nothing, and nonsense there is ignored', async () => {
  const local = await projectWith().open();
  const edit = (change) =>
    local.write(async () => local.store.saveSetting('run-settings', change(await local.store.setting('run-settings'))));
  await remember(local, { pids: 4 });
  await edit((stored) => ({ ...stored, own: { ...stored.own, net: 'host', env: { A: 'b' }, mode: 'direct' } }));
  expect(await optionsOf(local)).toEqual({ pids: 4 });
  for (const nonsense of [null, 7, { own: 'x', foreign: { net: 'HOST', allow: '/', memory: '1' } }]) {
    await edit(() => nonsense);
    expect(await optionsOf(local)).toEqual({});
  }
});

test('without a writable $SLUICE_HOME, a workspace still remembers what narrows', async () => {
  const project = projectWith();
  const local = await project.open();
  writeFileSync(join(project.home, 'trust'), '');
  const onNotice = vi.fn();
  await remember(local, { net: 'none', read: [project.data], onNotice });
  expect(onNotice).toHaveBeenCalledWith(expect.stringContaining('only the settings that narrow'));
  expect(await optionsOf(local)).toEqual({ net: 'none' });
});
