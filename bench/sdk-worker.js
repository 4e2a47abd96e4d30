// Does the SDK's jobs, one call at a time, on one target. Prints the milliseconds of each as JSON.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';

const [target, directory, countText, mebibytes] = process.argv.slice(2);
const count = Number(countText);
const { AgentFS } = await import(target === 'sluice' ? '../dist/index.js' : 'agentfs-sdk');
const agent = await AgentFS.open({ path: join(directory, 'bench.db') });
if (target === 'agentfs-unsynced') await agent.getDatabase().exec('PRAGMA synchronous = OFF');
const { fs, kv, tools } = agent;

const [small, large] = [randomBytes(1024), randomBytes(mebibytes * 2 ** 20)];
const pathOf = (i) => `/tree/d${i % 20}/f${i}`;
const each = (call) => async () => {
  for (let i = 0; i < count; i++) await call(i);
};
function check(isRight) {
  if (!isRight) throw new Error(`${target} gave a wrong result.`);
}

const JOBS = {
  'sdk-write': each((i) => fs.writeFile(pathOf(i), small)),
  'sdk-stat': each(async (i) => check((await fs.stat(pathOf(i))).size === small.length)),
  'sdk-read': each(async (i) => check(small.equals(await fs.readFile(pathOf(i))))),
  'sdk-remove': () => fs.rm('/tree', { recursive: true }),
  'sdk-write-large': () => fs.writeFile('/large', large),
  'sdk-read-large': async () => check(large.equals(await fs.readFile('/large'))),
  'kv-set': each((i) => kv.set(`key:${i}`, { i })),
  'kv-get': each(async (i) => check((await kv.get(`key:${i}`)).i === i)),
  'tool-record': each((i) => tools.record('search', i, i + 1, { i }, { found: i })),
};

const times = {};
for (const [name, job] of Object.entries(JOBS)) {
  const start = performance.now();
  await job();
  times[name] = performance.now() - start;
}
await agent.close();
console.log(JSON.stringify(times));
