// The review page's server, asked as the page asks it. Each sample is a new server's first answer, with nothing cached.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { under } from '../goals.js';
import { sluice, timed } from '../processes.js';
import { stateIn } from '../targets.js';

const PER_TRANSACTION = 5000;
const FILES_PER_DIRECTORY = 100;

/** A workspace on an empty project, which `fill` is given with each batch of the numbers below `count`. */
const filled = (fixtures, name, count, fill) =>
  fixtures.once(`${name}-${count}.db`, async (path) => {
    const { Workspace } = await import('../../dist/index.js');
    const base = `${path}-project`;
    mkdirSync(base);
    const workspace = await Workspace.open({ path, base });
    try {
      for (let from = 0; from < count; from += PER_TRANSACTION) {
        const length = Math.min(PER_TRANSACTION, count - from);
        await fill(
          workspace,
          Array.from({ length }, (_, at) => from + at),
        );
      }
    } finally {
      await workspace.close();
    }
  });

const pathOf = (i) => `/packages/p${Math.floor(i / FILES_PER_DIRECTORY)}/module-${i}.js`;

// Straight into the log, since a million real reads would take minutes.
const logReads = ({ core }, numbers) =>
  core.write(async () => {
    const caller = { ...core.owner, agent: 'agent', run: '0123abcd' };
    const read = { op: 'open', detail: { mode: 'read' }, process: { name: 'node', pid: 7 } };
    for (const i of numbers) await core.store.audit.append(caller, { ...read, path: pathOf(i) });
  });

const writeFiles = (workspace, numbers) =>
  workspace.transaction(async ({ fs }) => {
    for (const i of numbers) await fs.writeFile(pathOf(i), 'some words\n');
  });

async function firstAnswer(file, scratch, name, request) {
  const [command, ...args] = sluice('ui', file);
  const server = spawn(command, args, { ...stateIn(scratch), stdio: ['ignore', 'pipe', 'ignore'] });
  const ended = once(server, 'exit');
  try {
    const { value: link } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
    if (!link) throw new Error('sluice ui printed no link.');
    const { origin, hash } = new URL(link);
    return await timed(async () => {
      const response = await fetch(`${origin}/api/${name}`, {
        method: 'POST',
        headers: { Authorization: `Bearer ${hash.slice('#token='.length)}` },
        body: JSON.stringify({ ...request, workspace: file }),
      });
      if (!response.ok) throw new Error(await response.text());
      return response.json();
    });
  } finally {
    server.kill('SIGINT');
    await ended;
  }
}

export const pageSearch = {
  targets: ['sluice'],
  goal: under(1000, 'ms'),
  setUp: (fixtures, { events }) => filled(fixtures, 'events', events, logReads),
  async measure(_, file, { scratch }) {
    const request = { kind: 'reads', pathPart: '.env', before: null, limit: 200 };
    const { value, output } = await firstAnswer(file, scratch, 'timeline', request);
    if (output.moments.length > 0) throw new Error('The search found something.');
    return { value };
  },
};

export const pageOpen = {
  goal: under(5000, 'ms'),
  targets: ['sluice'],
  setUp: (fixtures, { changes }) => filled(fixtures, 'changes', changes, writeFiles),
  async measure(_, file, { scratch, sizes }) {
    const { value, output } = await firstAnswer(file, scratch, 'tree', { opened: [], offset: 0, limit: 200 });
    if (!(output.tally.added >= sizes.changes)) throw new Error('The tree lacks some of the changes.');
    return { value };
  },
};
