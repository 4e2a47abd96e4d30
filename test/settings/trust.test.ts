import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { readDefaults } from '../../src/run/settings/defaults.js';
import { fails, succeeds } from '../support/expectations.js';
import { projectWith } from '../support/settings.js';

const HIDES_ENV = { rules: [{ glob: '.env', ops: [] }] };

test.each([
  [{ allow: ['/usr'] }, {}],
  [{ read: ['/usr', '/etc'] }, { read: ['/usr'] }],
  [{ publish: [3000] }, {}],
  [{ env: { A: 'b' } }, {}],
  [{ agent: 'other' }, {}],
  [{ mode: 'direct' }, {}],
  [{ net: 'host' }, {}],
  [{ net: 'proxy' }, { net: 'none' }],
  [{ net: 'proxy' }, { allowHosts: ['a.example'] }],
  [{ defaultAllows: true }, { defaultAllows: false }],
  [{ follow: true }, { follow: false }],
  [
    { memory: 2e9, cpus: 2, pids: 2, timeoutMs: 2 },
    { memory: 1e9, cpus: 1, pids: 1, timeoutMs: 1 },
  ],
])('%j over %j counts only once it is trusted', async (theirs, own) => {
  const { dir } = projectWith({ theirs, own });
  const before = await readDefaults(dir);
  expect([before.options, before.untrusted]).toEqual([own, Object.keys(theirs)]);
  await Workspace.trust(dir);
  expect(await readDefaults(dir)).toMatchObject({ options: theirs, untrusted: [] });
});

test.each([
  [{ net: 'none', defaultAllows: false, memory: 1e9, timeoutMs: 5, update: false }, {}],
  [{ net: 'proxy' }, {}],
  [{ allowHosts: ['a.example', '*.b.example:443'] }, {}],
  [{ allowHosts: ['db.example'] }, { net: 'host' }],
  [{ allowHosts: ['A.example:443', '*.b.corp.example'] }, { allowHosts: ['a.example', '*.corp.example'] }],
  [
    { mode: 'fuse', allow: [], read: ['/usr'], pids: 1 },
    { mode: 'direct', allow: ['/usr'], read: ['/usr', '/etc'], pids: 2 },
  ],
])('%j over %j counts at once', async (theirs, own) => {
  const { options, untrusted } = await readDefaults(projectWith({ theirs, own }).dir);
  expect([options, untrusted]).toEqual([theirs, []]);
});

test.each([
  [{ allowHosts: ['localhost:5432'] }, {}, { net: 'none' }],
  [{ allowHosts: ['*.a.localhost', 'LOCALHOST.', 'ｌocalhost', '[::1]', '192.0.2.1'] }, {}, { net: 'none' }],
  [{ allowHosts: ['a.example', '192.0.2.1'] }, {}, { net: 'none', allowHosts: ['a.example'] }],
  [{ allowHosts: ['a.example'] }, { net: 'none' }, { net: 'none' }],
  [{ net: 'proxy', allowHosts: ['localhost'] }, {}, { net: 'proxy' }],
  [{ allowHosts: ['a.example'] }, { allowHosts: ['a.example:443'] }, { net: 'none' }],
  [{ allowHosts: ['::1:80'] }, { allowHosts: ['::1'] }, { net: 'none' }],
  [{ allowHosts: ['x.a.test', 'xa.test'] }, { allowHosts: ['*.a.test'] }, { net: 'none', allowHosts: ['x.a.test'] }],
])('the untrusted hosts of %j over %j open nothing, and leave %j', async (theirs, own, left) => {
  const { options, untrusted } = await readDefaults(projectWith({ theirs, own }).dir);
  expect([options, untrusted]).toEqual([left, ['allowHosts']]);
});

test("a project's policy counts at once, unless it replaces the person's or prunes the log", async () => {
  expect(await readDefaults(projectWith({ theirs: { policy: HIDES_ENV } }).dir)).toMatchObject({
    policy: HIDES_ENV,
    untrusted: [],
  });
  expect(await readDefaults(projectWith({ theirs: { policy: {} }, own: { policy: HIDES_ENV } }).dir)).toMatchObject({
    policy: HIDES_ENV,
    untrusted: ['policy'],
  });
  const pruning = await readDefaults(projectWith({ theirs: { policy: { ...HIDES_ENV, retention: '1s' } } }).dir);
  expect([pruning.policy, pruning.untrusted]).toEqual([{ ...HIDES_ENV, quotas: [] }, ['policy']]);
});

test.each([
  ['the file changes', ({ write, read }) => write('sluice.json', `${read('sluice.json')}\n`)],
  ['its policy file changes', ({ write }) => write('p.json', '{"rules": []}')],
  ['one of its paths becomes a link', ({ dir, data }) => symlinkSync(data, join(dir, 'shared'))],
  ['it is revoked', ({ dir }) => Workspace.revokeTrust(dir)],
])('trust ends when %s', async (_, change) => {
  const project = projectWith({ theirs: { read: ['shared'], policy: 'p.json' } });
  project.write('p.json', '{}');
  await Workspace.trust(project.dir);
  expect((await readDefaults(project.dir)).untrusted).toEqual([]);
  await change(project);
  expect((await readDefaults(project.dir)).untrusted).toEqual(['read']);
});

test('the same file in another project is not trusted', async () => {
  const { dir, root } = projectWith({ theirs: { net: 'host' } });
  await Workspace.trust(dir);
  cpSync(dir, join(root, 'copy'), { recursive: true });
  expect((await readDefaults(join(root, 'copy'))).untrusted).toEqual(['net']);
});

test('only the version that the person confirmed is trusted', async () => {
  const { dir, write } = projectWith({ theirs: { publish: [3000] } });
  expect(await Workspace.trust(dir, { confirm: () => false })).toMatchObject({ isTrusted: false });
  const confirm = () => {
    write('sluice.json', '{"net": "host"}');
    return true;
  };
  await Workspace.trust(dir, { confirm });
  expect((await readDefaults(dir)).untrusted).toEqual(['net']);
});

test('sluice trust shows what it allows, as text and without secrets, and can be taken back', async () => {
  const project = projectWith({ theirs: { read: ['~/data'], env: { TOKEN: true }, agent: '\x1b[2J', pids: 9 } });
  const untrusted = async () => (await readDefaults(project.dir)).untrusted;
  expect(await succeeds(project.sluice(['trust', '--dry-run']))).toContain('It is not trusted.');
  expect(await untrusted()).toEqual(['read', 'env', 'agent']);

  mkdirSync(join(project.dir, 'src'));
  const shown = await succeeds(project.sh('git init -q; cd src; TOKEN=dummy-secret sluice trust'));
  expect(shown).toContain(`read these paths (read): ["${project.data}"]`);
  expect(shown).toMatch(/TOKEN.*\\u001b.*It is trusted/s);
  expect(shown).not.toMatch(/dummy-secret|pids/);
  expect(await untrusted()).toEqual([]);

  const revoke = () => succeeds(project.sluice(['trust', '--revoke', '--project', project.dir], { cwd: '/' }));
  expect(await revoke()).toContain('no longer trusted');
  expect(await revoke()).toContain('were not trusted');
  expect(await untrusted()).toHaveLength(3);
});

test('on a terminal, sluice trust asks first', async () => {
  const project = projectWith({ theirs: { net: 'host' } });
  const answer = (input) => project.sh('script -qec "sluice trust" /dev/null', { input });
  expect(await answer('n\n')).toMatchObject({ status: 1, stdout: expect.stringContaining('Trust it?') });
  expect((await readDefaults(project.dir)).untrusted).toEqual(['net']);
  await succeeds(answer('y\n'));
  expect((await readDefaults(project.dir)).untrusted).toEqual([]);
});

test('sluice trust says when there is no file, a wrong one, or one that needs no trust', async () => {
  const project = projectWith();
  expect(await fails(project.sluice(['trust']))).toContain('has no sluice.json');
  project.write('sluice.json', '{"nett": 1}');
  expect(await project.sluice(['trust'])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('json:1:2: nett: unknown key'),
  });
  project.write('sluice.json', '{"net": "none"}');
  expect(await succeeds(project.sluice(['trust']))).toContain('needs no trust');
});

test("an agent's removal of sluice.json is applied only with --trust", async () => {
  const project = projectWith({ theirs: { net: 'none' } });
  await using workspace = await Workspace.open({ path: join(project.root, 'w.db'), base: project.dir });
  await workspace.agent('a').fs.unlink('/sluice.json');
  expect(await fails(project.sluice(['apply', workspace.path, '--yes']))).toContain('sluice.json needs --trust');
  await succeeds(project.sluice(['apply', workspace.path, '--yes', '--trust']));
});
