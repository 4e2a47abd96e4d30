import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ENV, meter, node, quoted, removeTree, run, serve, shell, sluice, timed } from './processes.js';

const EVERY_OP = ['read', 'write', 'create', 'delete', 'list'];
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
/** It refuses nothing that the jobs do, so every call is checked to the end. */
const POLICY = {
  rules: [
    { prefix: '/workspace', ops: EVERY_OP },
    ...times(79, (i) => ({ prefix: `/workspace/work/node_modules/copy-${i}`, ops: EVERY_OP })),
    ...times(20, (i) => ({ glob: i % 2 ? `**/*.secret${i}` : `**/private${i}/**`, ops: [] })),
  ],
  quotas: ['', '/work', ...times(8, (i) => `/work/node_modules/copy-${i}`)].map((path) => ({
    prefix: `/workspace${path}`,
    bytes: '20GiB',
    inodes: 10_000_000,
  })),
};

function makeDirectories(parent, ...names) {
  return names.map((name) => {
    mkdirSync(join(parent, name));
    return join(parent, name);
  });
}

/** Options under which the command keeps all its state in `scratch`. */
export const stateIn = (scratch, cwd = scratch) => ({ cwd, env: { ...ENV, SLUICE_HOME: join(scratch, 'state') } });

export async function mountSluice(scratch, ...initOptions) {
  const [mount] = makeDirectories(scratch, 'mount');
  await run(sluice('init', 'bench', ...initOptions), stateIn(scratch));
  const server = await serve(sluice('mount', '--foreground', 'bench', mount), mount, stateIn(scratch));
  return { ...server, storage: join(scratch, '.agentfs'), file: join(scratch, '.agentfs/bench.db') };
}

/** Runs a script at the top of a target. */
export const runOn = ({ directory, enter = [] }, script) => run([...enter, ...shell(script)], { cwd: directory });

/** Times a script, and meters the target's server if it has one. */
export async function timeOn(target, script, files) {
  const before = await target.requests?.();
  const usage = target.pid && meter(target.pid);
  const sample = { ...(await timed(() => runOn(target, script))), ...usage?.() };
  if (files && target.requests) sample.requestsPerFile = ((await target.requests()) - before) / files;
  return sample;
}

/**
 * The filesystems compared. Each gets an empty `scratch` directory, and gives `{ directory, close }`, with `pid` if it
 * has a server, `storage` where it keeps what is written, and `enter` if a command needs that prefix to get in.
 */
export const TARGETS = {
  async plain({ fixtures: { plain } }) {
    async function close() {
      for (const made of ['work', 'app/dist']) await removeTree(join(plain, made));
    }
    return { directory: plain, close };
  },

  async overlayfs({ scratch, fixtures }) {
    const [upper, work, mount] = makeDirectories(scratch, 'upper', 'work', 'mount');
    const options = `lowerdir=${fixtures.project},upperdir=${upper},workdir=${work},userxattr`;
    // It lives in namespaces of its own, until `cat` loses its input. Only in there can its work directory be removed.
    const script = `mount -t overlay -o ${quoted(options, 'overlay', mount)}; cd ${quoted(mount)}; echo; cat
      cd /; umount ${quoted(mount)}; rm -rf ${quoted(work)}`;
    const holder = spawn('unshare', ['-Urm', ...shell(script)], { detached: true, stdio: ['pipe', 'pipe', 'inherit'] });
    const ended = once(holder, 'exit');
    await Promise.race([once(holder.stdout, 'data'), ended]);
    if (holder.exitCode !== null) throw new Error('Kernel overlayfs could not be mounted in a user namespace.');
    async function close() {
      holder.stdin.end();
      await ended;
    }
    const enter = ['nsenter', '-t', `${holder.pid}`, '-U', '-m', '-w', '--preserve-credentials'];
    return { directory: scratch, enter, storage: upper, close };
  },

  async 'fuse-overlayfs'({ scratch, fixtures }) {
    const [upper, work, mount] = makeDirectories(scratch, 'upper', 'work', 'mount');
    const options = `lowerdir=${fixtures.project},upperdir=${upper},workdir=${work}`;
    return { ...(await serve(['fuse-overlayfs', '-f', '-o', options, mount], mount)), storage: upper };
  },

  memory({ scratch }) {
    const [mount] = makeDirectories(scratch, 'mount');
    return serve(node('memory-server.js', mount), mount, stateIn(scratch));
  },

  sluice: ({ scratch, fixtures }) => mountSluice(scratch, '--base', fixtures.project),

  'sluice-rules'({ scratch, fixtures }) {
    const policy = join(scratch, 'policy.json');
    writeFileSync(policy, JSON.stringify(POLICY));
    return mountSluice(scratch, '--base', fixtures.project, '--policy', policy);
  },
};
