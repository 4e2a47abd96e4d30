import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const KEY = '5a'.repeat(32);
const MIB = 2 ** 20;

function setUp() {
  const project = makeProject({ '.gitignore': 'node_modules\n', '../other/a': '' });
  const directory = join(project.home, 'workspaces');
  mkdirSync(directory, { recursive: true });
  const pathOf = (id) => join(directory, `${id}.db`);
  const open = (id, options = {}) => Workspace.open({ path: pathOf(id), base: project.dir, ...options });
  const make = async (id, use = async (_workspace) => {}, options = {}) => {
    await using workspace = await open(id, options);
    await use(workspace);
  };
  const list = async (...args) => JSON.parse(await succeeds(project.sluice(['ls', '--json', ...args])));
  const left = () => readdirSync(directory).flatMap((name) => name.match(/(.*)\.db$/)?.[1] ?? []);
  return { project, pathOf, open, make, list, left };
}

const edit = ({ fs }) => fs.writeFile('/new', 'work');
const install = ({ fs }) => fs.writeFile('/node_modules/a', 'tool');
const prompt = ({ core }, label) =>
  core.write(async () => {
    await core.store.saveSetting('last_agent', { name: 'claude', command: ['claude'] });
    await core.store.snapshots.take(core.owner, 'prompt', { label });
  });

describe('ls', { timeout: 60_000 }, () => {
  test("shows this project's first, with the agent, the last prompt as text, and the unapplied changes", async () => {
    const { project, make, list } = setUp();
    await make('here', async (workspace) => {
      await prompt(workspace, 'first');
      await prompt(workspace, `fix\n\x1b[2J${'x'.repeat(100)}`);
      await edit(workspace);
      await install(workspace);
    });
    await make('there', undefined, { base: join(project.dir, '../other') });
    expect(await succeeds(project.sluice(['ls']))).toMatch(
      /\nhere .* claude +fix \\x1b\[2Jx+\.\.\. +1 .*project\nthere .* - +- +0 .*other\n$/,
    );
    await make('here', ({ fs }) => fs.writeFile('/more', ''));
    expect((await list())[0]).toMatchObject({ id: 'here', agent: 'claude', changes: 2 });
  });

  test('counts the home in the size, and lists a live workspace as it is now', async () => {
    const { project, list } = setUp();
    const script = `head -c ${3 * MIB} /dev/zero > ~/tool; ln -s / ~/all; touch a; sync a; echo ready; cat`;
    const run = project.start(['run', '--session', 'w', '--', 'sh', '-c', script]);
    await run.printed('ready\n');
    const [listed] = await list();
    run.child.stdin.end();
    await succeeds(run.finished);
    expect(listed).toMatchObject({ live: true, changes: 1 });
    expect(Math.floor(listed.homeSize / MIB)).toBe(3);
    expect(listed.size).toBeGreaterThan(listed.homeSize);
  });

  test('lists what it cannot read, upgrades nothing, and notes nothing of an encrypted workspace', async () => {
    const { project, make, list, pathOf } = setUp();
    await make('locked', (workspace) => prompt(workspace, 'secret'), { key: KEY });
    await make('damaged', edit);
    writeFileSync(pathOf('damaged'), readFileSync(pathOf('damaged')).fill('garbage', 4096));
    await make('older', ({ core }) => core.write(() => core.store.saveSetting('version', 1)));
    const older = readFileSync(pathOf('older'));
    expect((await list()).map(({ changes }) => changes)).toEqual([null, null, null]);
    expect(readFileSync(pathOf('older')).equals(older)).toBe(true);
    expect(await list('--key', KEY)).toContainEqual(expect.objectContaining({ lastPrompt: 'secret', changes: 0 }));
    expect((await project.sh(`grep -r secret ${project.home}`)).status).toBe(1);
  });
});

describe('rm', { timeout: 60_000 }, () => {
  test('takes several, keeps those with work, and removes none if a name is wrong', async () => {
    const { project, make, left } = setUp();
    for (const id of ['a', 'b', 'work']) await make(id, id === 'work' ? edit : undefined);
    await fails(project.sluice(['rm', 'a', 'typo']));
    for (const args of [[], ['a', '--applied'], ['--older-than', 'soon'], ['--older-than', '']])
      await fails(project.sluice(['rm', ...args]), 2);
    expect(left()).toHaveLength(3);
    expect(await project.sluice(['rm', 'a', 'work', 'b', 'a'])).toMatchObject({
      status: 1,
      stdout: 'Removed a\nRemoved b\n',
      stderr: expect.stringContaining('never applied'),
    });
  });

  test('--applied needs consent for ignored files, and never takes unapplied or unreadable work', async () => {
    const { project, make, left } = setUp();
    await make('done', (workspace) => edit(workspace).then(() => workspace.apply()));
    await make('installed', install);
    await make('work', ({ fs }) => fs.writeFile('/other', ''));
    await make('locked', undefined, { key: KEY });
    await make('notes', undefined, { base: undefined });
    expect(await succeeds(project.sluice(['rm', '--applied', '--dry-run']))).toBe('Would remove done\n');
    expect((await onTerminal(project, 'sluice rm --applied', 'n\n')).stdout).toContain('Nothing was done');
    expect(await project.sluice(['rm', '--applied'])).toMatchObject({
      status: 0,
      stdout: 'Removed done\n',
      stderr: expect.stringMatching(/Kept installed.*node_modules/),
    });
    await succeeds(project.sluice(['rm', '--applied', '--force']));
    expect(left()).toEqual(['locked', 'notes', 'work']);
  });

  test('--older-than keeps the recent, and those that hold changes, keys or snapshots of your own', async () => {
    const { project, make, left } = setUp();
    await make('idle');
    await make('work', edit);
    await make('keys', ({ kv }) => kv.set('k', 1), { base: undefined });
    await make('marked', (workspace) => workspace.snapshot('good'));
    expect(await succeeds(project.sluice(['rm', '--older-than', '7d']))).toBe('Nothing to remove\n');
    await sleep(20);
    expect(await succeeds(project.sluice(['rm', '--older-than', '10ms']))).toBe('Removed idle\n');
    expect(left()).toEqual(['keys', 'marked', 'work']);
  });

  test('says that conversations and tools go, if there was an agent or the home was used', async () => {
    const { project, make } = setUp();
    await succeeds(project.sh('git config --global user.name Someone'));
    await make('agent', (workspace) => prompt(workspace, 'hello'));
    await succeeds(project.run('tools', 'echo tool > ~/tool'));
    await succeeds(project.run('plain', 'true'));
    const { stderr } = await project.sluice(['rm', 'agent', 'tools', 'plain']);
    expect(stderr.match(/(?<=conversations and installed tools go with )\w+/g)).toEqual(['agent', 'tools']);
  });
});

describe('old snapshots', { timeout: 180_000 }, () => {
  const reinstall = (round, mib = 8) =>
    `rm -rf node_modules; mkdir -p node_modules/a; head -c ${mib * MIB} /dev/urandom | split -b 256k - node_modules/a/
     echo ${round} > source; cat node_modules/a/* | cksum > sum`;
  const check = 'cat node_modules/a/* | cksum | cmp - sum; cat source';

  test('gc leaves the latest undo, and no older one', async () => {
    const { project } = setUp();
    for (const round of [1, 2, 3]) await succeeds(project.run('w', `echo ${round} > source`));
    expect(await succeeds(project.sluice(['gc']))).toContain('2 automatic snapshots');
    expect(await succeeds(project.sh('sluice undo w > /dev/null; sluice fs w cat /source'))).toBe('2\n');
    expect(await fails(project.sluice(['undo', 'w']))).toContain('left to take back');
  });

  test('reinstalls do not pile up, and each snapshot that stays is exact', async () => {
    const { project, pathOf, open } = setUp();
    for (let round = 1; round <= 10; round++) {
      await succeeds(project.run('w', reinstall(round)));
      if (round === 1) await succeeds(project.sluice(['snapshot', 'w', 'mine']));
    }
    expect(statSync(pathOf('w')).size).toBeLessThan(55 * MIB);
    const shown = () => succeeds(project.sluice(['exec', 'w', '--', 'sh', '-ec', check]));
    for (const round of [9, 8]) {
      await succeeds(project.sluice(['undo', 'w']));
      expect(await shown()).toBe(`${round}\n`);
    }
    await succeeds(project.sluice(['restore', 'w', 'mine']));
    expect(await shown()).toBe('1\n');
    await using workspace = await open('w');
    expect((await workspace.snapshots()).filter(({ kind }) => kind === 'run').length).toBeLessThan(4);
  });

  test('one large reinstall, and large files that git does not ignore, cost no snapshot', async () => {
    const { project } = setUp();
    const rewrite = `head -c ${10 * MIB} /dev/urandom > data`;
    const scripts = [reinstall(1, 20), reinstall(2, 20), rewrite, rewrite, rewrite, rewrite];
    for (const script of scripts) await succeeds(project.run('w', script));
    expect(JSON.parse(await succeeds(project.sluice(['snapshots', 'w', '--json'])))).toHaveLength(scripts.length);
  });
});
