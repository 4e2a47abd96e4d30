import Database from 'better-sqlite3-multiple-ciphers';
import { expect, test } from 'vitest';
import { outlineRun } from '../../src/workspace/summary/one-run.js';
import { openJob } from '../support/channel.js';
import { fails, onTerminal, succeeds } from '../support/expectations.js';
import { makeProject } from '../support/sluice.js';

const read = (path, name = 'node') => ({ op: 'open', path, detail: { mode: 'read' }, process: { name, pid: 1 } });
const prompt = (text, number = 1) => ({ op: 'prompt', detail: { prompt: text, snapshot: `prompt-${number}` } });
const command = (input) => ({ op: 'tool', detail: { tool: 'Bash', input, isCommand: true } });
const connect = (host, outcome = 'ok') => ({ op: 'connect', outcome, detail: { host, port: 443 } });

/** A workspace whose log has one run of these events. */
async function withEvents(events) {
  const project = makeProject();
  const job = await openJob(project, {});
  const append = (more, run = 'r1') =>
    job.core.write(async () => {
      for (const event of more) await job.core.store.audit.append({ ...job.core.owner, agent: 'a', run }, event);
    });
  await append([{ op: 'run', detail: { command: ['claude'] } }, ...events]);
  const screen = async (args) =>
    (await succeeds(onTerminal(project, `stty cols 80; NO_COLOR=1 sluice log job ${args}`))).trimEnd().split(/\r?\n/);
  return { project, job, append, screen };
}

test('a run without hooks ends with what it did, and names the command that sums up that run alone', async () => {
  const project = makeProject({ 'a.txt': 'a', 'b.txt': 'b', '.env': 'K=1', old: '', locked: '' });
  await openJob(project, { base: project.dir, policy: { rules: [{ glob: 'locked', ops: [] }] } });
  const first = await project.run('job', 'cat b.txt');
  expect(first.stderr).toMatch(/No changes in job\n {2}Did: +1 command, read 1 file\n {2}Log: .*\n$/);
  const { stderr } = await project.run('job', 'cat a.txt .env > new; sed -i s/a/b/ a.txt; rm old; ! cat locked');
  expect(stderr).toMatch(/Did: +1 command, read 2 files\n {2}Note: +read \/\.env \(sensitive\); \d calls? refused\n/);
  const suggested = stderr.match(/Log: +sluice (.*)/)[1].split(' ');
  const shown = await succeeds(project.sluice(suggested));
  expect(shown).toMatch(/^Changed \(3\) +~\/a.txt {2}\+\/new {2}-\/old$/m);
  expect(shown).toMatch(/^Read \(2\) +\/.env \(sensitive\) {2}\/a.txt$/m);
  expect(shown).toMatch(/^Programs .*cat {2}sed {2}rm/m);
  expect(shown).toMatch(/^Refused .*\/locked/m);
  const whole = JSON.parse(await succeeds(project.sluice(['log', 'job', '--summary', '--json'])));
  expect(whole.runs).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
  expect(whole.read.map(({ path }) => path)).toEqual(['/.env', '/b.txt', '/a.txt']);
  await fails(project.sluice(['log', 'job', '--summary', '--follow']), 2);
});

test("prompts, commands and hosts are counted alike in the summary and in a run's ending", async () => {
  const lookUp = (host) => ({ op: 'resolve', detail: { host } });
  const { job, append } = await withEvents([
    ...[prompt('again'), command('npm test'), read('/a\udcff'), prompt('again'), command('npm test'), read('/k.pem')],
    { op: 'tool', detail: { tool: 'Edit', input: '/a', isCommand: false } },
    { op: 'open', path: '/written', detail: { mode: 'write' } },
    ...[lookUp('a.test'), connect('a.test'), connect('a.test'), lookUp('b.test'), connect('c.test', 'denied')],
  ]);
  await append([prompt('of another run'), read('/other')], 'r2');
  const { prompts, commands, read: files, hosts, refused } = await job.summarizeLog({ run: 'r1' });
  expect({ prompts, commands, files, hosts, refused }).toMatchObject({
    prompts: [{ prompt: 'again' }, { prompt: 'again' }],
    commands: [{ command: 'claude' }, { command: 'npm test', times: 2 }],
    files: [{ path: '/k.pem', isSensitive: true }, { path: '/a\udcff' }],
    hosts: [
      { host: 'a.test', port: 443, times: 2 },
      { host: 'b.test', port: null },
    ],
    refused: [{ op: 'connect', target: 'c.test:443' }],
  });
  expect(await outlineRun(job, 'r1')).toMatchObject({ prompts, commands, read: files, hosts, refused });
});

test('changes follow a renamed directory, and leave out temporary files and what the owner wrote', async () => {
  const job = await openJob(makeProject(), {});
  await job.fs.writeFile('/given', '');
  const { fs } = job.agent('a');
  await fs.mkdir('/draft');
  for (const path of ['/draft/kept', '/draft/temporary']) await fs.writeFile(path, 'x');
  await fs.rename('/draft', '/final');
  await fs.unlink('/final/temporary');
  expect((await job.summarizeLog()).changed).toEqual([{ path: '/final/kept', change: 'created' }]);
});

test('templates, source code and the keys that packages bring are not sensitive', async () => {
  const sensitive = ['/api/.env.local', '/.ssh/config', '/deploy/id_ed25519', '/secrets/db', '/prod.tfvars'];
  const harmless = ['/.env.example', '/.ssh/id_rsa.pub', '/src/secrets/scrub.ts', '/node_modules/a/test.key', '/env'];
  const { job } = await withEvents([...harmless, ...sensitive].map((path) => read(path)));
  const files = (await job.summarizeLog()).read;
  expect(files.filter(({ isSensitive }) => isSensitive).map(({ path }) => path)).toEqual(sensitive);
});

test('the summary of a long session fits 80 columns by 24 lines, with the sensitive file in sight', async () => {
  const events = Array.from({ length: 300 }, (_, i) => [
    ...[prompt('long '.repeat(400), i), command(`echo ${i} ${'x'.repeat(500)}`), read(`/${'d/'.repeat(i)}f`, `p${i}`)],
    ...[{ op: 'write', path: `/src/${i}` }, connect(`${i}.test`), connect(`${i}.refused.test`, 'denied')],
    { op: 'anomaly', detail: { kind: 'denial-burst', reason: 'many refusals' } },
  ]).flat();
  const lines = await (await withEvents([...events, read('/.env')])).screen('--summary');
  expect(lines.length).toBeLessThan(24);
  expect(lines.filter((line) => line.length > 80)).toEqual([]);
  expect(lines.join('\n')).toMatch(/prompt-299.*Read \(301\) +\/\.env \(sensitive\).*and \d+ more/s);
});

test('hostile and malformed prompts, commands and names stay text', async () => {
  const evil = 'x\x1b[2J\x9b\r\n\u202e';
  const { screen } = await withEvents([
    { op: 'prompt', detail: { prompt: evil, snapshot: evil } },
    { op: 'tool', detail: { tool: evil, input: evil, isCommand: true } },
    ...[read(`/${evil}.pem`, evil), { op: 'create', path: `/${evil}` }, connect(evil), connect(evil, 'denied')],
    { op: 'prompt', detail: { prompt: { evil } } },
    { op: 'tool', detail: { input: 5, isCommand: true } },
  ]);
  for (const args of ['', '--summary', '--summary --json'])
    for (const line of await screen(args)) expect(line, args).toMatch(/^[ -~…]+$/);
  expect(await screen('')).toHaveLength(9);
});

test('a terminal gets repeats on one line until the file changes or a tool starts, and a pipe gets them all', async () => {
  const turns = [read('/a', 'npm'), read('/b'), read('/a'), read('/b'), read('/a')];
  const events = [prompt('fix it'), ...turns, { op: 'write', path: '/a' }, read('/a'), command('ls -l'), read('/b')];
  const { project, screen } = await withEvents(events);
  expect((await screen('')).map((line) => line.slice(20))).toEqual([
    'run      claude [a]',
    'prompt   prompt-1 "fix it" [a]',
    'open     /a (read) ×3 [npm, node, a]',
    'open     /b (read) ×2 [node, a]',
    'write    /a [a]',
    'open     /a (read) [node, a]',
    'tool     Bash $ ls -l [a]',
    'open     /b (read) [node, a]',
  ]);
  expect(await screen('--json')).toHaveLength(11);
  expect((await succeeds(project.sluice(['log', 'job']))).match(/\n/g)).toHaveLength(11);
});

test('a followed log on a terminal shows its folded lines without waiting for another event', async () => {
  const { project } = await withEvents([read('/a'), read('/a')]);
  const follow = 'NO_COLOR=1 timeout --foreground -s KILL 5 sluice log job --follow; true';
  expect(await succeeds(onTerminal(project, follow))).toContain('/a (read) ×2');
});

test("a run's ending reads nothing of the log before that run", async () => {
  const { job, append } = await withEvents([connect('old.test')]);
  await append([{ op: 'run', detail: { command: ['true'] } }], 'r2');
  new Database(job.path).exec(`UPDATE sluice_audit SET run = 'r2' WHERE op = 'connect'`).close();
  expect((await outlineRun(job, 'r2')).hosts).toEqual([]);
});
