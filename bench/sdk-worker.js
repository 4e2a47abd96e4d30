// Does the SDK's jobs, one call at a time, on one target. Prints the milliseconds of each as JSON.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';

const [target, directory, countText] = process.argv.slice(2);
const count = Number(countText);
const { AgentFS } = await import(target === 'sluice' ? '../dist/index.js' : 'agentfs-sdk');
const agent = await AgentFS.open({ path: join(directory, 'bench.db') });
if (target === 'agentfs-unsynced') await agent.getDatabase().exec('PRAGMA synchronous = OFF');
const { fs, kv, tools } = agent;

const [small, large] = [randomBytes(1024), randomBytes(32 * 2 ** 20)];
const pathOf = (i) => `/tree/d${i % 20}/f${i}`;
const each = (call) => async () => {
  for (let i = 0; i < count; i++) await call(i);
};
function check(isRight) {
  if (!isRight) throw new Error(`${target} gave a wrong result.`);
}

const JOBS = {
  'write small files': each((i) => fs.writeFile(pathOf(i), small)),
  'stat them': each(async (i) => check((await fs.stat(pathOf(i))).size === small.length)),
  'read them': each(async (i) => check(small.equals(await fs.readFile(pathOf(i))))),
  'remove them': () => fs.rm('/tree', { recursive: true }),
  'write 32 MiB': () => fs.writeFile('/large', large),
  'read 32 MiB': async () => check(large.equals(await fs.readFile('/large'))),
  'set keys': each((i) => kv.set(`key:${i}`, { i })),
  'get keys': each(async (i) => check((await kv.get(`key:${i}`)).i === i)),
  'record tool calls': each((i) => tools.record('search', i, i + 1, { i }, { found: i })),
};

const times = {};
for (const [name, job] of Object.entries(JOBS)) {
  const start = performance.now();
  await job();
  times[name] = performance.now() - start;
}
await agent.close();
console.log(JSON.stringify(times, (_, value) => (typeof value === 'number' ? Number(value.toFixed(1)) : value)));
