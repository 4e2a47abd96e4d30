// Where bubblewrap's own limits would show through.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { fails, succeeds } from '../support/expectations.js';
import { inNamespaces } from '../support/namespaces.js';
import { makeProject } from '../support/sluice.js';

const AS_ROOT = process.getuid?.() === 0 ? '--mount' : '--map-root-user --mount';

test('a command gets more words than bubblewrap takes, each as it was', async () => {
  const odd = ["it's", '', ' a  b ', '$(exit 1)', '*', 'line\nbreak', '\\', '\u{1F600}'.repeat(20_000), '-x'];
  const words = [...odd, ...Array.from({ length: 20_000 }, (_, i) => `file-${i}`), ...odd];
  const { status, stdout } = await makeProject().sluice([
    'run',
    '--',
    'sh',
    '-c',
    'printf "%s\\0" "$@"; exit 3',
    'sh',
    ...words,
  ]);
  expect([status, stdout === `${words.join('\0')}\0`]).toEqual([3, true]);
});

test('more variables than bubblewrap takes, or a word that the kernel refuses, are named as the cause', async () => {
  const project = makeProject();
  const variables = Array.from({ length: 3000 }, (_, i) => `--env=V${i}=1`);
  expect(await fails(project.sluice(['run', ...variables, '--', 'true']), 125)).toContain('which takes 9000');
  await using workspace = await Workspace.open({ path: join(project.root, 'w.db'), base: project.dir });
  await expect(workspace.run(['echo', 'x'.repeat(200_000)])).rejects.toMatchObject({ code: 'bad-command' });
});

test('a dead mount in the home directory is left out, and a directory named bwrap is passed over', async () => {
  const home = mkdtempSync('/var/tmp/sluice-test-');
  onTestFinished(() => rmSync(home, { recursive: true }));
  for (const name of ['dead', 'bwrap']) mkdirSync(join(home, name));
  const script = `export HOME=${home} PATH=${home}:$PATH
    mount -i -t fuse -o fd=7,rootmode=40000,user_id=0,group_id=0 dead ~/dead 7<> /dev/fuse
    stat ~/dead 2>&1 | grep -o 'not connected'; sluice run --read ~ -- ls ~`;
  expect(await succeeds(inNamespaces(makeProject(), AS_ROOT, script))).toBe('not connected\nbwrap\ngo\n');
});
