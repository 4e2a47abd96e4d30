// `node samples.js DIRECTORY [CHECKOUT]` writes a sample of everything that Sluice stores, with the build in CHECKOUT.
// Run it once for each new format version. The samples of earlier versions are never written again.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ROOT } from '../../scripts/commands.js';
import { startPostgres } from '../../scripts/postgres.js';
import { postgresProgram } from '../../scripts/system-packages.js';
import { KEY, LARGE, writeProject } from './sample-contents.js';

const [destination, checkout = ROOT] = process.argv.slice(2).map((path) => resolve(path));
const { AgentFS, Workspace } = await import(join(checkout, 'dist/index.js'));
const { startGateway } = await import(join(checkout, 'dist/server/gateway/server.js'));
const root = mkdtempSync('/tmp/sample-');
const samples = join(root, 'samples');
mkdirSync(samples);
process.env.SLUICE_HOME = join(root, 'state');

async function fill({ fs, kv, tools }) {
  await fs.writeFile('/dir/large', LARGE);
  await fs.writeFile('/run.sh', 'first\n', { mode: 0o755 });
  await fs.writeFile('/odd\udcff', 'odd');
  await fs.symlink('dir/large', '/link');
  await fs.link('/run.sh', '/twin');
  await fs.utimes('/dir/large', 1_000_000_000, 1_000_000_000);
  await kv.set('key', { value: 1 });
  await tools.record('search', 10, 12, { query: 'q' }, ['found']);
}

async function plain() {
  const workspace = await Workspace.open({ path: join(samples, 'plain.db') });
  await fill(workspace);
  await workspace.fs.writeFile('/gone', 'gone');
  await workspace.fs.writeFile('/edited', 'before');
  await workspace.snapshot('early');
  await workspace.fs.unlink('/gone');
  await workspace.fs.writeFile('/edited', 'after');
  await workspace.close();
}

async function encrypted() {
  const agentfs = await AgentFS.open({ path: join(samples, 'encrypted.db'), key: KEY });
  await fill(agentfs);
  await agentfs.close();
}

async function overlay() {
  const base = writeProject(join(root, 'project'));
  const workspace = await Workspace.open({ path: join(samples, 'overlay.db'), base });
  const { fs } = workspace.agent('coder');
  await fs.appendFile('/edited.txt', 'from the agent\n');
  await fs.unlink('/deleted.txt');
  await fs.rename('/old', '/new');
  await workspace.close();
}

async function pinned() {
  const base = writeProject(join(samples, 'checkout'));
  const commit = 'git -c user.name=Sample -c user.email=sample@example.com commit -q';
  execFileSync(
    'sh',
    ['-ec', `git init -q --template= -b main; git add .; ${commit} -m Start; echo untracked > notes`],
    { cwd: base },
  );
  const workspace = await Workspace.open({ path: join(samples, 'pinned.db'), base, pin: true });
  await workspace.fs.rename('/kept.txt', '/renamed.txt');
  await workspace.close();
  execFileSync('sh', ['-ec', `echo later | tee notes > edited.txt; ${commit} -am Later`], { cwd: base });
}

async function channel() {
  const workspace = await Workspace.open({
    path: join(samples, 'channel.db'),
    channel: true,
    policy: { quotas: [{ bytes: '1MB' }] },
  });
  await workspace.fs.writeFile('/input/task', 'task');
  await workspace.agent('worker').fs.writeFile('/output/result', 'result');
  await workspace.close();
}

async function gateway(name, options) {
  const running = await startGateway({ data: join(samples, name), logTo: { write() {} }, ...options });
  const grant = { tenant: 'acme', workspace: null, agent: null, home: null, expiresAt: null };
  const { token } = await running.gateway.registry.tokens.create(grant);
  const call = (method, path, body) =>
    fetch(`${running.url}/v1/workspaces${path}`, { method, headers: { Authorization: `Bearer ${token}` }, body });
  await call('POST', '', JSON.stringify({ id: 'task', ttl: '90 years' }));
  await call('PUT', '/task/files/input/task', 'task');
  const upload = { path: '/input/large', size: LARGE.length, sha256: createHash('sha256').update(LARGE).digest('hex') };
  const { id, url, headers } = await (await call('POST', '/task/uploads', JSON.stringify(upload))).json();
  await fetch(url, { method: 'PUT', headers, body: LARGE });
  await call('POST', `/task/uploads/${id}/commit`);
  await running.close();
  writeFileSync(join(samples, `${name}.token`), token);
}

async function inPostgres() {
  const { url, stop } = await startPostgres();
  await gateway('postgres', { store: url });
  execFileSync(postgresProgram('pg_dump'), ['--no-owner', '--file', join(samples, 'postgres.sql'), url]);
  await stop();
}

for (const write of [plain, encrypted, overlay, pinned, channel, () => gateway('gateway'), inPostgres]) await write();
mkdirSync(destination, { recursive: true });
execFileSync('tar', ['-czf', join(destination, 'samples.tar.gz'), '--owner=0', '--group=0', '-C', samples, '.']);
rmSync(root, { recursive: true });
