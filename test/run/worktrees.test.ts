import { describe, expect, test } from 'vitest';
import { succeeds } from '../support/expectations.js';
import { repository } from '../support/repository.js';

describe("an agent's git worktree", { timeout: 60_000 }, () => {
  test('lasts in /tmp, where nothing else does, until git removes it', async () => {
    const { project, agent } = await repository();
    const first = await project.run(
      'w',
      `git worktree add -q /tmp/work/side; echo unsaved > /tmp/work/side/file
      touch /tmp/junk /tmp/work/junk; ln -s ${project.dir} /tmp/work/link`,
    );
    expect(first.stderr).toContain('The git worktree /tmp/work/side is kept');
    const look = 'ls /tmp/work; test ! -e /tmp/junk; git -C /tmp/work/side status --short';
    expect(await agent(`${look}; git worktree remove --force /tmp/work/side`)).toBe('side\n?? file\n');
    expect((await project.run('w', 'test ! -e /tmp/work')).stderr).not.toContain('worktree /');
    expect(project.read('b')).toBe('b\n');
  });

  test("is named in the home directory and where it can't last, unlike the person's own", async () => {
    const { project } = await repository('git worktree add -q ../own');
    const { stderr } = await project.run('w', 'for at in ~/one /var/tmp/two three; do git worktree add -q $at; done');
    expect(stderr.match(/The git worktree \S+ \w+ \w+/g)?.sort()).toEqual([
      `The git worktree ${project.env.HOME}/one is kept`,
      'The git worktree /var/tmp/two ended with',
    ]);
  });

  test('is named, and not left on the disk, if the workspace is encrypted', async () => {
    const { project } = await repository();
    const env = { SLUICE_KEY: '11'.repeat(32) };
    const { stderr } = await project.run('w', 'git worktree add -q /tmp/side', { env });
    expect(stderr).toContain('The git worktree /tmp/side ended with its sandbox');
    expect(await succeeds(project.sh('find "$SLUICE_HOME" -name side'))).toBe('');
  });
});
