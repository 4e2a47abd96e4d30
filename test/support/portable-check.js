// What must work on every system: the SDK, MCP and the gateway. It runs wherever `sluicefs` can be imported, and
// writes into the current directory.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Workspace } from 'sluicefs';
import { Gateway } from 'sluicefs/client';

const MAIN = fileURLToPath(new URL('cli/main.js', import.meta.resolve('sluicefs')));
const sluice = (...args) => execFileSync(process.execPath, [MAIN, ...args], { encoding: 'utf8' });

async function serving(args, use) {
  const child = spawn(process.execPath, [MAIN, 'serve', ...args], { stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = once(child, 'exit');
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  try {
    await use(async () => (await lines.next()).value, child.stdin);
  } finally {
    child.kill();
    await ended;
  }
}

const workspace = await Workspace.open({ id: 'notes' });
await workspace.agent('writer').fs.writeFile('/a/b.txt', 'hello');
await workspace.kv.set('key', { n: 1 });
await workspace.snapshot('first');
await workspace.fork({ id: 'copy' }).then((copy) => copy.close());
assert.equal(sluice('fs', 'copy', 'cat', '/a/b.txt'), 'hello');
sluice('fs', 'notes', 'write', '/c.txt', 'from the command');
assert.deepEqual([await workspace.fs.readdir('/'), await workspace.kv.get('key')], [['a', 'c.txt'], { n: 1 }]);
await workspace.close();

const channel = await Workspace.open({ id: 'job', channel: true });
writeFileSync('data.csv', '1,2');
await channel.inject(['data.csv']);
assert.equal(await channel.fs.readFile('/input/data.csv', 'utf8'), '1,2');
await channel.close();
console.log('SDK');

await serving(['mcp', 'notes'], async (nextLine, input) => {
  const call = async (id, method, params) => {
    input.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    return JSON.parse(await nextLine()).result;
  };
  const clientInfo = { name: 'check', version: '1' };
  await call(1, 'initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  const { content } = await call(2, 'tools/call', { name: 'read_file', arguments: { path: '/c.txt' } });
  assert.match(content[0].text, /from the command/);
});
console.log('MCP');

const token = sluice('token', 'create', '--tenant', 'acme', '--data', 'gateway').trim();
await serving(['http', '--port', '0', '--data', 'gateway', '--large-file', '1MiB'], async (nextLine) => {
  const { fs } = await new Gateway(await nextLine(), { token }).createWorkspace({ id: 'task' });
  // The larger goes to the blob directory.
  for (const body of [Buffer.alloc(5, 'x'), Buffer.alloc(3 * 2 ** 20, 'y')]) {
    await fs.writeFile('/scratch/file', body);
    assert.ok(body.equals(await fs.readFile('/scratch/file')));
  }
});
console.log('gateway');
