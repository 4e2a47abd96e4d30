import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { addsAtMost, atMost, both, serverUnder, under } from '../goals.js';
import { meter, node, quoted, run, shell, sluice, timed } from '../processes.js';
import { mountSluice, runOn, stateIn, timeOn } from '../targets.js';
import { pageOpen, pageSearch } from './page.js';

const IDLE_MS = 4000;
const single = { targets: ['sluice'], rounds: () => 1, isAlone: true };
const largeProject = (fixtures, { projectFiles }) => fixtures.tree(projectFiles, 0);

async function withMount(scratch, options, work) {
  const mount = await mountSluice(scratch, ...options);
  return work(mount).finally(mount.close);
}

/** These take a moment and vary much, so they get more rounds. */
const startUp = (limit, args, setUp) => ({
  targets: ['node', 'sluice'],
  rounds: (rounds) => 3 * rounds,
  goal: atMost(limit, 'node'),
  setUp,
  async measure(_, options, { name }) {
    const { value } = await timed(() =>
      run(name === 'node' ? [process.execPath, '-e', '0'] : sluice(...args), options),
    );
    return { value };
  },
});

async function withTenChanges(fixtures, sizes) {
  const project = await largeProject(fixtures, sizes);
  const state = await fixtures.once('ten-changes', async (path) => {
    const edits = 'for i in 0 1 2 3 4 5 6 7 8 9; do echo changed >> d0/f$i; done';
    await run(sluice('run', '--session', 'ten', '--', 'sh', '-c', edits), stateIn(path, project));
  });
  return stateIn(state, project);
}

/** Makes files, lists them with their sizes and removes them. The target `tenth` is Sluice with a tenth as many. */
const tenfold = (size, perDirectory) => ({
  ...single,
  targets: ['tenth', 'sluice'],
  goal: both(atMost(12, 'tenth'), serverUnder(500)),
  measure: (_, __, { name, scratch, sizes }) =>
    withMount(scratch, [], async (mount) => {
      const count = Math.ceil(sizes[size] / (name === 'tenth' ? 10 : 1));
      const make = quoted(...node('many-files.js', 'tree', count, perDirectory ?? count, 100));
      const script = `${make}; test $(find tree -type f -size 100c | wc -l) = ${count}; rm -r tree`;
      return timeOn(mount, script, count);
    }),
});

const bytesIn = (directory) =>
  readdirSync(directory).reduce((sum, name) => sum + statSync(join(directory, name)).size, 0);

/** The workspace's size on disk after `commands`, over that of the large file that was written to it first. */
const sizeAfter = (limit, ...commands) => ({
  ...single,
  unit: '× contents',
  goal: under(limit, '× contents'),
  async measure(_, __, { scratch, sizes }) {
    const mebibytes = Math.ceil(sizes.mebibytes / 8);
    await withMount(scratch, [], (mount) => runOn(mount, quoted(...node('write-file.js', 'large', mebibytes))));
    for (const command of commands) await run(sluice(...command), stateIn(scratch));
    return { value: bytesIn(join(scratch, '.agentfs')) / (mebibytes * 2 ** 20) };
  },
});

const largeCheckout = (fixtures, { projectFiles }) => fixtures.checkout(projectFiles);

/** A first run in a large checkout, beside the same with `--follow`. */
const pin = {
  targets: ['status', 'following', 'sluice'],
  rounds: (rounds) => 3 * rounds,
  goal: addsAtMost(1.5, 'status', 'following'),
  setUp: largeCheckout,
  async measure(_, checkout, { name, scratch }) {
    const flags = name === 'following' ? ['--follow'] : [];
    const command = name === 'status' ? ['git', 'status'] : sluice('run', ...flags, '--', 'true');
    return { value: (await timed(() => run(command, stateIn(scratch, checkout)))).value };
  },
};

const pinnedFiles = {
  ...single,
  unit: 'unchanged files',
  goal: under(0.5, 'unchanged files'),
  setUp: largeCheckout,
  async measure(_, checkout, { scratch }) {
    const { Workspace } = await import('../../dist/index.js');
    const workspace = await Workspace.open({ path: join(scratch, 'pinned.db'), base: checkout, pin: true });
    const query = 'SELECT count(DISTINCT id) AS contents FROM sluice_pin_data';
    const { rows } = await workspace.sql(query).finally(() => workspace.close());
    const needed =
      'git ls-files --modified --others; find .git -path .git/objects -prune -o -type f -print; echo manifest';
    const expected = (await run(shell(needed), { cwd: checkout })).trim().split('\n').length;
    return { value: Object.values(rows[0])[0] - expected };
  },
};

export const scale = {
  jobs: {
    'run-true': startUp(10, ['run', '--', 'true'], withTenChanges),
    diff: startUp(10, ['diff', 'ten'], withTenChanges),
    pin,
    'pinned-files': pinnedFiles,
    'page-search': pageSearch,
    'page-open': pageOpen,
    'tenfold-files': tenfold('manyFiles', 100),
    'tenfold-entries': tenfold('manyEntries'),
    idle: {
      ...single,
      unit: '% of a core',
      goal: under(1, '% of a core'),
      setUp: largeProject,
      measure: (_, project, { scratch }) =>
        withMount(scratch, ['--base', project], async (mount) => {
          await runOn(mount, 'cat d0/*; echo changed > d0/f0; sleep 1');
          const usage = meter(mount.pid);
          await sleep(IDLE_MS);
          return { value: (100 * usage().cpuMs) / IDLE_MS };
        }),
    },
    size: sizeAfter(1.2),
    'size-after-gc': sizeAfter(0.05, ['exec', 'bench', 'rm', 'large'], ['gc']),
  },
};
