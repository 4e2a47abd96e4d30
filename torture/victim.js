// `node victim.js ROLE WORKSPACE SEED STEPS` is the program that gets killed, or whose disk fails. It prints `go`
// before the work that matters, the number of each step that is acknowledged, and `done`.
import * as node from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DRAFT, perform, workload } from './workload.js';

const [role, path, seed, length] = process.argv.slice(2);
const { steps } = workload(seed, Number(length));
const say = (line) => node.writeSync(1, `${line}\n`);
const sdk = async () => (await import('../dist/index.js')).Workspace;

const onHost = {
  writeFile(file, data) {
    node.mkdirSync(dirname(`.${file}`), { recursive: true });
    node.writeFileSync(`.${DRAFT}`, data);
    node.renameSync(`.${DRAFT}`, `.${file}`);
  },
  appendFile: (file, data) => node.appendFileSync(`.${file}`, data),
  truncate: (file, size) => node.truncateSync(`.${file}`, size),
  unlink: (file) => node.unlinkSync(`.${file}`),
  rename(from, to) {
    try {
      node.renameSync(`.${from}`, `.${to}`);
    } catch (error) {
      // As `mv` does, for a project's directory in direct mode.
      if (error.code !== 'EXDEV') throw error;
      node.cpSync(`.${from}`, `.${to}`, { recursive: true });
      node.rmSync(`.${from}`, { recursive: true });
    }
  },
};

function complain(error) {
  console.error(typeof error.code === 'string' ? `${error.code}: ${error.message}` : error);
  process.exitCode = 1;
}

async function withWorkspace(work) {
  const workspace = await (await sdk()).open({ path, create: false });
  say('go');
  await work(workspace).catch(complain);
  await workspace.close();
}

const ROLES = {
  sdk: () =>
    withWorkspace(async (workspace) => {
      const { fs } = workspace.agent('victim');
      for (const [i, step] of steps.entries()) {
        // A call that failed has done nothing, so it can be made again.
        await perform(fs, step).catch(() => perform(fs, step));
        say(i + 1);
        if (i % 16 === 7) await workspace.snapshot();
      }
    }),
  /** Against a power cut, only a second's wait acknowledges, and closing. */
  async unhurried() {
    const workspace = await (await sdk()).open({ path, create: false });
    const { fs } = workspace.agent('victim');
    for (const [i, step] of steps.entries()) {
      await perform(fs, step);
      if (i !== 9) continue;
      await sleep(1000);
      say(i + 1);
      say('go');
      // For cuts that come before any later write could flush the earlier ones.
      await sleep(50);
    }
    await workspace.close();
    say(steps.length);
  },
  /** One of several, each in the directory that has its seed's name. */
  crowd: () =>
    withWorkspace(async (workspace) => {
      const { fs } = workspace.agent(seed);
      for (const step of steps) {
        await perform(fs, { ...step, path: `/${seed}${step.path}`, to: `/${seed}${step.to}` });
        await fs.appendFile('/shared', '.');
        await workspace.transaction(async ({ kv }) => kv.set('count', ((await kv.get('count')) ?? 0) + 1));
      }
    }),
  apply: () => withWorkspace((workspace) => workspace.apply().then(() => say('applied'))),
  restore: () => withWorkspace((workspace) => workspace.restore('early')),
  async migrate() {
    const Workspace = await sdk();
    say('go');
    await Workspace.migrate(path);
  },
  /** In a mount, where only an fsync acknowledges. */
  async mounted() {
    say('go');
    for (const [i, step] of steps.entries()) {
      perform(onHost, step);
      // Long enough for a commit that nobody asked for.
      if (i % 20 === 4) await sleep(200);
      if (i % 10 !== 9) continue;
      const fd = node.openSync('.', 'r');
      node.fsyncSync(fd);
      node.closeSync(fd);
      say(i + 1);
    }
  },
  /** What matters is the import that follows. */
  async direct() {
    for (const step of steps) perform(onHost, step);
    say('go');
    process.exit(0);
  },
};

await ROLES[role]().catch(complain);
if (!process.exitCode) say('done');
