import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const KEY = 'c0ffee12'.repeat(8);
const OTHER_KEY = 'decade34'.repeat(8);
const withKey = { env: { SLUICE_KEY: KEY } };

test('a key comes from an option, a file, a pipe or a variable, and nothing else opens the workspace', async () => {
  const project = makeProject({ key: `${KEY}\n` });
  const cat = ['fs', 'vault', 'cat', 'a'];
  await succeeds(project.sluice(['init', 'vault'], { env: { AGENTFS_KEY: KEY, AGENTFS_CIPHER: 'aes256gcm' } }));
  await succeeds(project.sluice(['fs', '--key', KEY, 'vault', 'write', 'a', 'secret text']));
  const readings = [
    project.sluice([...cat, '--key-file', 'key'], { env: { SLUICE_KEY: OTHER_KEY } }),
    project.sh('sluice fs vault cat a --key-file <(cat key)'),
  ];
  expect(await Promise.all(readings.map(succeeds))).toEqual(['secret text', 'secret text']);
  expect(project.read('.agentfs/vault.db')).not.toContain('secret');
  expect(await fails(project.sluice(cat))).toContain('is encrypted');
  const mistakes = [
    fails(project.sluice([...cat, '--key', OTHER_KEY])),
    fails(project.sluice([...cat, '--key', `${OTHER_KEY}0`])),
    fails(project.sluice([...cat, `--kye=${OTHER_KEY}`]), 2),
    fails(project.sluice([...cat, '--key-file', OTHER_KEY]), 2),
  ];
  expect((await Promise.all(mistakes)).join()).not.toContain('decade');
});

test('a variable locks nobody out of an unencrypted workspace, but an option is refused', async () => {
  const { sluice } = makeProject();
  await succeeds(sluice(['init', 'plain'], { env: { SLUICE_CIPHER: 'aegis256' } }));
  await succeeds(sluice(['fs', 'plain', 'ls'], withKey));
  expect(await fails(sluice(['fs', 'plain', 'ls', '--key', KEY]))).toContain('not encrypted');
});

test('the key reaches neither the sandbox nor the command of exec', async () => {
  const project = makeProject({ key: KEY });
  const look = ['sh', '-c', 'env; cat key /proc/$PPID/cmdline; echo done'];
  const env = { SLUICE_KEY: KEY, AGENTFS_KEY: KEY };
  const seen = [
    await succeeds(project.sluice(['run', '--session', 's', '--key-file', 'key', '--', ...look], { env })),
    await succeeds(project.sluice(['exec', 's', '--key-file', 'key', ...look], { env })),
    await succeeds(project.sluice(['exec', 's', '--key', KEY, 'sh', '-c', 'cat /proc/$PPID/cmdline; echo done'])),
  ];
  for (const output of seen) expect([output.includes(KEY), output.endsWith('done\n')]).toEqual([false, true]);
  await fails(project.sluice(['run', '--env', 'SLUICE_KEY', 'true'], withKey), 2);
});

test("a mount's server shows no key, and what it saved outlasts its death and attempts without the key", async () => {
  const project = makeProject();
  await succeeds(project.sh(`sluice init vault; mkdir mnt; sluice mount vault mnt --key ${KEY}`, withKey));
  const mounts = JSON.parse(await succeeds(project.sluice(['mount', '--json'])));
  const { pid } = mounts.find(({ mountpoint }) => mountpoint.startsWith(project.root));
  for (const part of ['cmdline', 'environ']) expect(readFileSync(`/proc/${pid}/${part}`, 'utf8')).not.toContain(KEY);
  await succeeds(project.sh('echo secret > mnt/a; sync mnt/a'));
  process.kill(pid, 'SIGKILL');
  await fails(project.sluice(['fs', 'vault', 'ls', '--key', OTHER_KEY]));
  await succeeds(project.sluice(['ls']));
  expect(await succeeds(project.sluice(['fs', 'vault', 'cat', 'a'], withKey))).toBe('secret\n');
});

test('an encrypted workspace is listed, is the default, and is kept by gc and rm without its key', async () => {
  const project = makeProject({ 'src/a': '' });
  await succeeds(project.sluice(['init', 'plain']));
  await succeeds(project.run('fix', 'echo new > b', withKey));
  expect(JSON.parse(await succeeds(project.sluice(['ls', '--json'])))).toMatchObject([
    { id: 'fix', base: project.dir, encrypted: true },
    { id: 'plain', encrypted: false },
  ]);
  const cwd = join(project.dir, 'src');
  expect(await fails(project.sluice(['diff'], { cwd }))).toContain('fix.db is encrypted');
  expect(await project.sluice(['gc'])).toMatchObject({ status: 0, stderr: expect.stringContaining('Kept fix') });
  expect(await project.sluice(['gc', '--key', KEY])).toMatchObject({ status: 0, stderr: '' });
  expect(await fails(project.sluice(['rm', 'fix']))).toContain('may hold work');
  await succeeds(project.sluice(['apply'], { cwd, ...withKey }));
  expect(project.read('b')).toBe('new\n');
  await succeeds(project.sluice(['rm', 'fix'], withKey));
});

test("another project's encrypted workspace is refused, also one that the command has never seen", async () => {
  const [project, other] = [makeProject(), makeProject()];
  mkdirSync(join(project.dir, '.agentfs'));
  const workspace = await Workspace.open({ path: join(project.dir, '.agentfs/far.db'), base: other.dir, key: KEY });
  await workspace.fs.writeFile('/planted', '');
  await workspace.close();
  expect(await fails(project.sluice(['apply', 'far'], withKey))).toContain('another project');
  expect(await fails(project.run('far', 'true', withKey), 125)).toContain('another project');
  expect(existsSync(join(other.dir, 'planted'))).toBe(false);
  expect(await succeeds(project.sluice(['rebase', 'far', '.'], withKey))).toContain(project.dir);
});
