import { join } from 'node:path';
import { atMost } from '../goals.js';
import { JOBS } from '../jobs.js';
import { run, timed } from '../processes.js';
import { TARGETS } from '../targets.js';
import { checkpoint } from './checkpoint.js';
import { measureScripts } from './mount.js';

const FEW_FILES = 100;
const FILES_PER_TRANSACTION = 5000;
const pathOf = (i) => `/d${Math.floor(i / 100)}/f${i}`;

async function withWorkspace(path, work) {
  const { Workspace } = await import('../../dist/index.js');
  const workspace = await Workspace.open({ path });
  return work(workspace).finally(() => workspace.close());
}

const stored = (fixtures, count) =>
  fixtures.once(`stored-${count}.db`, (path) =>
    withWorkspace(path, async (workspace) => {
      const content = Buffer.alloc(1024, 'some words\n');
      for (let from = 0; from < count; from += FILES_PER_TRANSACTION) {
        await workspace.transaction(async ({ fs }) => {
          for (let i = from; i < Math.min(count, from + FILES_PER_TRANSACTION); i++)
            await fs.writeFile(pathOf(i), content);
        });
      }
      await workspace.snapshot();
    }),
  );

const bothSizes = async (fixtures, { projectFiles }) => ({
  '100-files': await stored(fixtures, FEW_FILES),
  sluice: await stored(fixtures, projectFiles),
});

async function changeTen({ fs }) {
  for (let i = 0; i < 10; i++) await fs.writeFile(pathOf(i), `changed at ${performance.now()}`);
}

const atBothSizes = (work) => ({
  targets: ['100-files', 'sluice'],
  rounds: (rounds) => 3 * rounds,
  goal: atMost(2, '100-files'),
  setUp: bothSizes,
  measure: (_, files, { name }) =>
    withWorkspace(files[name], async (workspace) => ({ value: (await work(workspace)).value })),
});

/** The same job on a mount whose workspace has just had a snapshot taken, so all that the job replaces must be kept. */
const afterSnapshot = (job) => ({
  targets: ['sluice', 'sluice-snapshots'],
  subject: 'sluice-snapshots',
  goal: atMost(1.1, 'sluice'),
  setUp: JOBS[job],
  async measure(visit, { prepare, ...scripts }, context) {
    visit.mount ??= await TARGETS.sluice(context);
    visit.close = visit.mount.close;
    if (prepare) await measureScripts(visit.mount, { command: prepare });
    if (context.name === 'sluice-snapshots') await withWorkspace(visit.mount.file, (workspace) => workspace.snapshot());
    return measureScripts(visit.mount, scripts);
  },
});

export const history = {
  jobs: {
    snapshot: atBothSizes(async (workspace) => {
      await changeTen(workspace);
      return timed(() => workspace.snapshot());
    }),
    undo: atBothSizes(async (workspace) => {
      // A restore is undone as a run is, and needs no sandbox.
      const { id } = await workspace.snapshot();
      await changeTen(workspace);
      const before = await workspace.fs.readFile(pathOf(9));
      await workspace.restore(id);
      const sample = await timed(() => workspace.undo());
      if (!before.equals(await workspace.fs.readFile(pathOf(9)))) throw new Error('The changes were not undone.');
      return sample;
    }),
    checkpoint,
    fork: {
      targets: ['cp', 'sluice'],
      goal: atMost(2, 'cp'),
      setUp: (fixtures, { projectFiles }) => stored(fixtures, projectFiles),
      async measure(_, file, { name, scratch }) {
        const path = join(scratch, 'fork.db');
        if (name === 'cp') return { value: (await timed(() => run(['cp', file, path]))).value };
        return withWorkspace(file, async (workspace) => {
          const { value, output: fork } = await timed(() => workspace.fork({ path }));
          await fork.close();
          return { value };
        });
      },
    },
    'snapshot-unpack': afterSnapshot('unpack'),
    'snapshot-remove': afterSnapshot('remove'),
  },
};
