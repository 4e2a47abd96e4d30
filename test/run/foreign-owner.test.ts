import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentFS } from 'agentfs-sdk';
import { expect, test } from 'vitest';
import { asOrdinaryUser } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

/** As in a browser or a Durable Object, all that `agentfs-sdk` writes belongs to user 0. */
async function withDownload() {
  const project = makeProject();
  const made = await AgentFS.open({ path: join(project.root, 'made.db') });
  for (const path of ['/d/old', '/d/gone', '/abroad']) await made.fs.writeFile(path, 'old\n');
  const { ino } = await made.fs.stat('/abroad');
  await made.getDatabase().exec(`UPDATE fs_inode SET uid = 501, gid = 20 WHERE ino = ${ino}`);
  await made.getDatabase().exec('PRAGMA wal_checkpoint(TRUNCATE)');
  await made.close();
  // Its engine keeps the file locked until the connection is collected.
  copyFileSync(join(project.root, 'made.db'), join(project.dir, 'w.db'));
  return project;
}

const CHANGE = `sh -ec 'test -O d/old; test -G d/old; echo more >> d/old; chmod 600 abroad; rm d/gone; echo new > d/new; touch new'`;
const SHOW = 'sluice fs ./w.db cat /d/old; sluice fs ./w.db cat /d/new';

test.each([
  ['exec', `sluice exec ./w.db ${CHANGE}`],
  ['mount', `mkdir ~/m; sluice mount ./w.db ~/m; (cd ~/m; timeout 30 ${CHANGE}) || echo failed; sluice unmount ~/m`],
])('through %s, an ordinary user changes a workspace that was written elsewhere', async (_, command) => {
  const result = await asOrdinaryUser(await withDownload(), `${command}; ${SHOW}`);
  expect(result, result.stderr).toMatchObject({ status: 0, stdout: 'old\nmore\nnew\n' });
});

test('a run refuses a workspace that has no project', async () => {
  const result = await asOrdinaryUser(await withDownload(), 'timeout 30 sluice run --session ./w.db -- true');
  expect(result).toMatchObject({ status: 125, stderr: expect.stringContaining('has no project') });
});

test("a run changes what agentfs-sdk stored over a project, and the project's own files keep their owners", async () => {
  const write = `const { AgentFS } = await import('/tmp/sluice/node_modules/agentfs-sdk/dist/index_node.js');
    const made = await AgentFS.open({ path: process.env.HOME + '/w.db' });
    for (const path of ['/d/old', '/d/gone', '/abroad']) await made.fs.writeFile(path, 'old');
    await made.close();`;
  const result = await asOrdinaryUser(
    makeProject({ 'write.mjs': write }),
    `sluice init w --base . >&2; mv .agentfs/w.db ~; node write.mjs
    sluice run --session ~/w.db -- ${CHANGE}; sluice fs ~/w.db cat /d/old
    sluice init system --base /etc >&2; sluice exec system stat -c %u . passwd`,
  );
  expect(result, result.stderr).toMatchObject({ status: 0, stdout: 'oldmore\n0\n0\n' });
});
