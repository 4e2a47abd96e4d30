import { chmodSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { toolsFor } from '../../src/integrations/tools/toolset.js';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { fails, succeeds } from '../support/expectations.js';
import { MAIN, makeProject } from '../support/sluice.js';
import { collect } from '../support/temporary.js';

const NO_SECRETS = { rules: [{ glob: '**/.env', ops: [] }] };
const PING = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'ping' });

/** A project with the workspace `w`, which the test has open as its owner. */
async function setUp(files = {}, options = {}) {
  const project = makeProject(files);
  project.write('.agentfs/w.db', '');
  const base = options.channel ? undefined : project.dir;
  const workspace = await Workspace.open({ path: join(project.dir, '.agentfs/w.db'), base, ...options });
  onTestFinished(() => workspace.close());
  return { project, workspace };
}

async function listen(project, args = [], env = {}) {
  const server = project.start(['serve', 'mcp', 'w', '--http', ...args], { env });
  let printed = '';
  server.child.stdout.on('data', (piece) => (printed += piece));
  await Promise.all([server.printed('/mcp\n'), server.printed('Serving')]);
  const [url, header] = printed.split('\n');
  return { server, url, headers: { Authorization: header.replace('Authorization: ', '') } };
}

const TRANSPORTS = {
  stdio: async ({ dir, env }, args) =>
    new StdioClientTransport({ command: process.execPath, args: [MAIN, 'mcp-server', 'w', ...args], cwd: dir, env }),
  async http(project, args) {
    const { url, headers } = await listen(project, args);
    return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  },
};

async function connect(project, args = [], transport = 'stdio') {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(await TRANSPORTS[transport](project, args));
  onTestFinished(() => client.close());
  const expecting = (isError) => async (name, toolArguments) => {
    const result = await client.callTool({ name, arguments: toolArguments });
    const [{ text }] = result.content;
    expect(result.isError, text).toBe(isError);
    expect(Buffer.byteLength(text)).toBeLessThan(50_300);
    return text;
  };
  const ok = expecting(false);
  /** Follows the notes, as a model would. */
  async function pages(name, first) {
    const texts = [];
    for (let next = first; next; ) {
      const text = await ok(name, next);
      const note = /\n\[Cut.* offset=(\d+)(?: length=(\d+))?\.\]$/.exec(text);
      texts.push(text.slice(0, note?.index));
      const { head, start_line, end_line, length, ...kept } = next;
      next = note && { ...kept, offset: Number(note[1]), ...(note[2] && { length: Number(note[2]) }) };
    }
    return texts;
  }
  return { client, ok, refused: expecting(true), pages };
}

describe.each(['stdio', 'http'])('over %s', (transport) => {
  test('the official client drives every tool, and each call is recorded with its file events', async () => {
    const { project, workspace } = await setUp({ 'src/a.txt': 'one\ntwo\nthree\n', 'old.txt': 'old\n' });
    const { client, ok } = await connect(project, ['--agent', 'coder'], transport);
    const steps = [
      ['read_file', { path: 'src/a.txt' }, 'one\ntwo\nthree\n'],
      ['read_file', { path: '/src/a.txt', start_line: 2, end_line: 2, head: null }, 'two\n'],
      [
        'write_file',
        { path: '/new/b.bin', content: 'AP8=', encoding: 'base64', create_dirs: true },
        'Wrote 2 bytes to /new/b.bin',
      ],
      ['read_file', { path: '/new/b.bin', encoding: 'base64' }, 'AP8='],
      ['edit', { path: 'src/a.txt', old_text: 'two', new_text: 'private' }, 'Made 1 replacement in src/a.txt'],
      ['mkdir', { path: '/new/d' }, 'The directory /new/d is there'],
      ['rename', { from: '/new/b.bin', to: '/new/c.bin' }, 'Moved /new/b.bin to /new/c.bin'],
      ['readdir', { path: '/new' }, 'c.bin\nd/'],
      ['remove', { path: '/new/d' }, 'Removed /new/d'],
      ['remove', { path: '/old.txt' }, 'Removed /old.txt'],
      ['access', { path: '/old.txt' }, '{"exists":false}'],
      ['stat', { path: '/new/c.bin' }, expect.stringContaining('{"type":"file","size":2,"permissions":"644"')],
      ['glob', { pattern: '**/*.txt' }, '/src/a.txt'],
      ['grep', { pattern: '^TH.e+$', ignore_case: true }, '/src/a.txt:3:three'],
      ['diff', {}, 'A d /new\nA f /new/c.bin\nD f /old.txt\nM f /src/a.txt'],
      ['diff', { path: 'src', patch: true }, expect.stringContaining(' one\n-two\n+private\n three\n')],
      ['kv_set', { key: 'plan', value: { step: 'private' } }, 'Set plan'],
      ['kv_get', { key: 'plan' }, '{"step":"private"}'],
      ['kv_list', undefined, 'plan'],
      ['kv_delete', { key: 'plan' }, 'Removed plan'],
      ['kv_get', { key: 'plan' }, '[The key is not set.]'],
    ];
    for (const [name, toolArguments, answer] of steps) expect(await ok(name, toolArguments)).toEqual(answer);
    const names = steps.map(([name]) => name);
    expect(new Set((await client.listTools()).tools.map(({ name }) => name))).toEqual(new Set(names));
    expect(project.read('src/a.txt')).toBe('one\ntwo\nthree\n');

    const calls = (await workspace.tools.getRecent(0)).sort((a, b) => a.id - b.id);
    expect(calls.map(({ name, status }) => [name, status])).toEqual(names.map((name) => [name, 'success']));
    expect(JSON.stringify(calls)).not.toContain('private');
    const events = (await collect(workspace.events())).filter(({ agent }) => agent === 'coder');
    const caused = events.map(({ op, path, call }) => `${calls.find(({ id }) => id === call)?.name} ${op} ${path}`);
    expect(caused).toEqual(
      expect.arrayContaining([
        'read_file open /src/a.txt',
        'edit write /src/a.txt',
        'remove delete /old.txt',
        'diff diff /src',
      ]),
    );
    expect(events.filter(({ call }) => call === null)).toEqual([]);
  });

  test('a denied path is refused and logged, and shows in no search, diff or resource', async () => {
    const { project, workspace } = await setUp({ '.env': 'KEY=secret\n', 'a.txt': 'KEY=public\n' });
    project.write('../policy.json', JSON.stringify(NO_SECRETS));
    await workspace.fs.appendFile('/.env', 'MORE=secret\n');
    await workspace.fs.link('/.env', '/alias');
    const { client, ok, refused } = await connect(project, ['--policy', '../policy.json'], transport);

    expect(await refused('read_file', { path: '.env' })).toMatch(/^EACCES.*\n.*ask the user/);
    const [call] = await workspace.tools.getByName('read_file');
    expect(call).toMatchObject({ status: 'error', parameters: { path: '.env' } });
    expect(await collect(workspace.events())).toContainEqual(
      expect.objectContaining({ path: '/.env', outcome: 'denied', agent: 'agent', call: call.id }),
    );

    await refused('read_file', { path: 'alias' });
    await refused('write_file', { path: 'sub/.env', content: 'x' });
    await refused('rename', { from: '.env', to: 'open' });
    expect(await ok('grep', { pattern: 'KEY' })).toBe('/a.txt:1:KEY=public');
    expect(await ok('diff', { patch: true })).toBe('[No changes.]');
    expect((await client.listResources()).resources.map(({ name }) => name)).not.toContain('.env');
    await expect(client.readResource({ uri: 'file:///.env' })).rejects.toThrow('EACCES');
  });
});

test('the file tools keep bytes, modes and whole characters', async () => {
  const { project, workspace } = await setUp({ 'run.sh': 'echo X\r\nexit\r\n', a: 'a', b: 'b', 'e\u0301': '' });
  chmodSync(join(project.dir, 'run.sh'), 0o755);
  const { ok, refused, pages } = await connect(project);

  await ok('edit', { path: 'run.sh', old_text: 'X', new_text: '$$ $&' });
  expect(await workspace.fs.readFile('/run.sh', 'utf8')).toBe('echo $$ $&\r\nexit\r\n');
  expect((await workspace.fs.stat('/run.sh')).mode & 0o777).toBe(0o755);

  expect(await refused('rename', { from: 'a', to: 'b' })).toContain('overwrite=true');
  expect(await ok('read_file', { path: 'b' })).toBe('b');
  await ok('rename', { from: 'a', to: 'b', overwrite: true });
  expect(await ok('read_file', { path: 'b' })).toBe('a');

  expect(await refused('read_file', { path: '\u00e9' })).toContain('e\\u0301');

  const content = '€'.repeat(50_000);
  await ok('write_file', { path: 'wide', content });
  expect((await pages('read_file', { path: 'wide', head: 1 })).join('')).toBe(content);
  expect(await ok('read_file', { path: 'wide', tail: 1 })).toMatch(/^€{16666}\n\[Cut: the last 49998 of 150000 /);
  expect((await pages('read_file', { path: 'wide', offset: 1, length: 90_000 })).join('')).toBe('€'.repeat(30_000));
  const ranges = [0, 4, 8].map((offset) => ok('read_file', { path: 'wide', offset, length: 4 }));
  expect(await Promise.all(ranges)).toEqual(['€€', '€', '€']);
  expect(await ok('read_file', { path: 'wide', offset: -7 })).toBe('€€');

  const texts = ['\n', '\n\nx', 'a\nb\nc', 'a\n\nc\n', ''];
  for (const text of texts) {
    await ok('write_file', { path: 'lines', content: text });
    const lines = text.split(/(?<=\n)/);
    for (const count of [1, 2, 5]) {
      expect(await ok('read_file', { path: 'lines', head: count })).toBe(lines.slice(0, count).join(''));
      expect(await ok('read_file', { path: 'lines', tail: count })).toBe(lines.slice(-count).join(''));
    }
  }
});

test('long answers come in pages that lose and repeat nothing', async () => {
  const { project, workspace } = await setUp();
  const paths = Array.from({ length: 1100 }, (_, i) => `/many/${String(i).padStart(60, '0')}`);
  const [value, bytes] = ['é'.repeat(60_000), Buffer.from(Array.from({ length: 100_000 }, (_, i) => i))];
  await workspace.transaction(async ({ fs, kv }) => {
    for (const path of paths) await fs.writeFile(path, 'hit\n');
    await fs.writeFile('/odd/100% #\n\udce9', bytes);
    await kv.set('long', value);
  });
  const { client, ok, refused, pages } = await connect(project);
  const lines = async (name, toolArguments) => (await pages(name, toolArguments)).join('\n').split('\n');

  expect(await lines('readdir', { path: '/many' })).toEqual(paths.map((path) => path.slice(6)));
  expect(await lines('glob', { pattern: 'many/*' })).toEqual(paths);
  expect(await lines('grep', { pattern: 'hit', glob: '*0' })).toEqual(
    paths.filter((path) => path.endsWith('0')).map((path) => `${path}:1:hit`),
  );
  expect(await lines('grep', { pattern: 'hit', glob: '*00', limit: 4 })).toHaveLength(11);
  expect((await pages('diff', { path: '/many' })).join('')).toBe(
    ['A d /many', ...paths.map((path) => `A f ${path}`)].join('\n'),
  );
  expect((await pages('kv_get', { key: 'long' })).join('')).toBe(JSON.stringify(value));

  const path = `/odd/${JSON.parse(await ok('readdir', { path: '/odd' }))}`;
  expect(await refused('read_file', { path })).toContain('base64');
  expect((await pages('read_file', { path, encoding: 'base64' })).join('')).toBe(bytes.toString('base64'));

  const uris = [];
  let cursor: string | undefined;
  do {
    const page = await client.listResources({ cursor });
    uris.push(...page.resources.map(({ uri }) => uri));
    cursor = page.nextCursor;
  } while (cursor);
  expect(uris).toEqual([...paths.map((each) => `file://${each}`), 'file:///odd/100%25%20%23%0A%E9']);
  expect((await client.readResource({ uri: uris[0] })).contents[0].text).toBe('hit\n');
  expect((await client.readResource({ uri: uris.at(-1) })).contents[0].blob).toBe(bytes.toString('base64'));
});

test('wrong arguments and hostile sizes get short errors, are recorded briefly and change nothing', async () => {
  const { project, workspace } = await setUp({ slow: `${'a'.repeat(100_000)}!` });
  const { client, ok, refused } = await connect(project);
  const huge = 'x'.repeat(5 * 2 ** 20);
  const mistakes = [
    ['write_file', { path: 'a' }, 'content'],
    ['write_file', { path: 'a', content: huge }, 'content'],
    ['write_file', { path: huge, content: '' }, 'path'],
    ['write_file', { path: 'a', content: '', [huge]: 1 }, 'This tool takes path, content'],
    ['write_file', { path: 'a', content: 'not base64!', encoding: 'base64' }, 'not base64'],
    ['write_file', { path: 'd/a', content: '', create_dirs: false }, 'create_dirs'],
    ['kv_set', { key: 'a', value: huge }, 'Keep it in a file'],
    ['read_file', { path: 'slow', head: 1, tail: 1 }, 'More than one'],
    ['read_file', { path: 'slow', length: 1e300 }, 'length'],
    ['grep', { pattern: '(?=a)' }, 'RE2'],
    ['grep', { pattern: 'a{1000}'.repeat(100) }, 'too complex'],
    ['glob', { pattern: '{a,a}'.repeat(60) }, 'combinations'],
    ['remove', { path: '/', recursive: true }, 'EPERM'],
  ];
  for (const [name, toolArguments, cause] of mistakes) expect(await refused(name, toolArguments)).toContain(cause);
  const calls = await workspace.tools.getRecent(0);
  expect(calls.map(({ status }) => status)).toEqual(mistakes.map(() => 'error'));
  expect(JSON.stringify(calls).length).toBeLessThan(20_000);
  expect(await workspace.changes()).toEqual([]);

  expect(await ok('grep', { pattern: '^(a+)+$' })).toBe('[No matches.]');
  await workspace.fs.writeFile('/vast', '');
  await workspace.fs.truncate('/vast', 2 ** 36);
  expect(await ok('read_file', { path: 'vast', offset: -3, encoding: 'base64' })).toBe('AAAA');
  expect(await refused('read_file', { path: 'vast', start_line: 2 })).toContain('256 MiB');
  expect(await ok('diff', { patch: true })).toBe('A f /vast (binary or very large)\n');
  await expect(client.readResource({ uri: 'file:///vast' })).rejects.toThrow('read_file');
});

test("a channel's paths work with and without /workspace, under its rules and quotas", async () => {
  const policy = { quotas: [{ prefix: '/workspace/scratch', bytes: 1000 }] };
  const { project, workspace } = await setUp({ 'data.csv': '1,2\n' }, { channel: true, policy });
  await workspace.inject([join(project.dir, 'data.csv')]);
  const { ok, refused } = await connect(project);
  expect(await ok('read_file', { path: '/workspace/input/data.csv' })).toBe('1,2\n');
  expect(await ok('read_file', { path: '/input/data.csv' })).toBe('1,2\n');
  expect(await ok('glob', { pattern: '/workspace/input/*' })).toBe('/input/data.csv');
  await ok('write_file', { path: '/workspace/output/result', content: '3' });
  expect(await refused('read_file', { path: '/output/result' })).toContain('EACCES');
  expect(await ok('diff', {})).not.toContain('result');
  expect(await refused('write_file', { path: '/scratch/a', content: 'x'.repeat(100_000) })).toContain('EDQUOT');
});

test("diff obeys a platform's own say, and names no hidden file as the source of a move", async () => {
  const decide = ({ path, agent }) => (agent === 'guest' && path === '/hidden' ? 'deny' : 'allow');
  const { workspace } = await setUp({ hidden: 'text\n' }, { policy: { decide } });
  await workspace.fs.rename('/hidden', '/shown');
  const patchFor = async (agent) =>
    (await toolsFor(workspace, { agent, tools: ['diff'] })[0].call({ patch: true })).text;
  expect(await patchFor('staff')).toContain('hidden');
  expect(await patchFor('guest')).toContain('+++ b/shown');
  expect(await patchFor('guest')).not.toContain('hidden');
});

test('--tools limits tools and resources, and a served workspace cannot be removed', async () => {
  const { project } = await setUp({ a: 'a' });
  expect(await fails(project.sluice(['serve', 'mcp', 'w', '--tools', 'stat,nope']), 2)).toContain('read_file');
  const { client } = await connect(project, ['--tools', 'stat,kv_get']);
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(['stat', 'kv_get']);
  await expect(client.callTool({ name: 'remove', arguments: { path: 'a' } })).rejects.toThrow('stat, kv_get');
  await expect(client.readResource({ uri: 'file:///a' })).rejects.toThrow('Method not found');
  expect(await fails(project.sluice(['rm', 'w', '--force']))).toContain('in use');
});

test('on standard input, a bad line is passed over, the last call is answered, and an endless line ends it', async () => {
  const { project, workspace } = await setUp();
  const params = { name: 'write_file', arguments: { path: 'a', content: 'kept' } };
  const input = `nonsense\n${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params })}\n`;
  expect(JSON.parse(await succeeds(project.sluice(['serve', 'mcp', 'w'], { input }))).result.isError).toBe(false);
  expect(await workspace.fs.readFile('/a', 'utf8')).toBe('kept');
  expect(await fails(project.sluice(['serve', 'mcp', 'w'], { input: 'x'.repeat(17 * 2 ** 20) }))).toContain('16 MiB');
});

test('HTTP needs the token, a loopback name and a body of bounded size, and stops cleanly', async () => {
  const { project } = await setUp();
  const token = 'a-token-of-my-own-choosing';
  const { server, url } = await listen(project, [], { SLUICE_MCP_TOKEN: token });
  const usual = {
    Authorization: `Bearer ${token}`,
    Accept: 'application/json, text/event-stream',
    'Content-Type': 'application/json',
  };
  const statusOf = (headers, body = PING) =>
    new Promise((resolve, reject) => {
      const options = { method: 'POST', headers: { ...usual, ...headers }, agent: false };
      request(url, options, (response) => resolve(response.resume().statusCode))
        .on('error', reject)
        .end(body);
    });
  expect(await statusOf({})).toBe(200);
  expect(await statusOf({ Authorization: '' })).toBe(401);
  expect(await statusOf({ Authorization: 'Bearer another-token-altogether' })).toBe(401);
  expect(await statusOf({ Host: 'elsewhere.example' })).toBe(403);
  expect(await statusOf({ Origin: 'https://elsewhere.example' })).toBe(403);
  expect(await statusOf({}, '{')).toBe(400);
  expect(await statusOf({ 'Content-Length': 2 ** 30 })).toBe(413);
  expect(await statusOf({ 'Transfer-Encoding': 'chunked' }, ' '.repeat(2 ** 24 + 1))).toBe(413);

  expect(await fails(project.sluice(['serve', 'mcp', 'w', '--port', new URL(url).port]))).toContain('--port');
  await fails(project.sluice(['serve', 'mcp', 'w', '--http'], { env: { SLUICE_MCP_TOKEN: 'short' } }), 2);
  server.child.kill('SIGTERM');
  expect(await succeeds(server.finished)).toBe(`${url}\n`);
});

test('a call that waits for approval is announced, and is withdrawn when the client cancels it', async () => {
  const policy = { rules: [{ prefix: '/workspace', ops: ['read', 'list'], ask: ['delete'] }] };
  const { project, workspace } = await setUp({ kept: 'x' }, { policy });
  const server = { command: process.execPath, args: [MAIN, 'serve', 'mcp', 'w'], cwd: project.dir, env: project.env };
  const transport = new StdioClientTransport({ ...server, stderr: 'pipe' });
  let printed = '';
  transport.stderr.on('data', (piece) => (printed += piece));
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  const cancelling = new AbortController();
  const call = client.callTool({ name: 'remove', arguments: { path: 'kept' } }, undefined, {
    signal: cancelling.signal,
  });
  await expect.poll(() => printed, { timeout: 20_000 }).toMatch(/asks to delete \/kept.*sluice approve \w+/);
  cancelling.abort();
  await expect(call).rejects.toThrow();
  await expect
    .poll(() => collect(workspace.events({ denied: true })), { timeout: 20_000 })
    .toMatchObject([{ reason: 'the caller stopped waiting' }]);
  expect([await workspace.approvals(), await workspace.fs.exists('/kept')]).toEqual([[], true]);
});
