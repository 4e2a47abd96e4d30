// One suite for inject and extract, on a workspace file and on a gateway.
import { createHash, randomBytes } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { extract } from '../../src/channel/extract.js';
import { inject } from '../../src/channel/inject.js';
import { remoteChannel } from '../../src/channel/remote.js';
import { connect } from '../../src/client/index.js';
import { eventsOf, eventually, openJob } from '../support/channel.js';
import { succeeds } from '../support/expectations.js';
import { testGateway } from '../support/gateway.js';
import { makeProject } from '../support/sluice.js';

const MIB = 2 ** 20;
const sha256 = (content) => createHash('sha256').update(content).digest('hex');
const pathsOf = (files) => files.map(({ path }) => path);

const OPEN = {
  async local(project, options) {
    const workspace = await openJob(project, { channel: true, ...options });
    return { workspace, inject: workspace.inject.bind(workspace), extract: workspace.extract.bind(workspace) };
  },
  async remote(_project, options) {
    const { url, token } = await (await testGateway({ settings: { largeFileBytes: MIB } })).workspace('job', options);
    const workspace = connect(url, { token });
    const channel = remoteChannel(workspace, []);
    return { workspace, inject: inject.bind(null, channel), extract: extract.bind(null, channel) };
  },
};

describe.each(Object.keys(OPEN))('a %s channel', (kind) => {
  async function setUp(files = {}, options = {}) {
    const project = makeProject(files);
    const opened = await OPEN[kind](project, options);
    return { ...opened, project, fs: opened.workspace.fs, host: (path) => join(project.dir, path) };
  }

  test('gives a tree back as it went in, and reports its files in order with their hashes', async () => {
    const large = randomBytes(9 * MIB);
    const { project, host, fs, inject, extract, workspace } = await setUp({
      'tree/a b/go.sh': 'go',
      'tree/large': large,
      'tree/medium': randomBytes(2 * MIB),
      'tree/none': '',
    });
    chmodSync(host('tree/a b/go.sh'), 0o755);
    mkdirSync(host('tree/empty'), 0o750);
    symlinkSync('a b/go.sh', host('tree/link'));
    const [sent, fetched] = [[], []];
    const injected = await inject([host('tree')], { onProgress: (...told) => sent.push(told) });
    expect(pathsOf(injected)).toEqual(['a b/go.sh', 'large', 'medium', 'none'].map((name) => `/input/tree/${name}`));
    const file = { size: large.length, sha256: sha256(large) };
    expect(injected[1]).toEqual({ path: '/input/tree/large', source: host('tree/large'), ...file });
    expect(sent.at(-1)).toEqual([11 * MIB + 2, 11 * MIB + 2]);

    await fs.rename('/input/tree', '/output/tree');
    const { files, ...rest } = await extract(host('out'), { onProgress: (...told) => fetched.push(told) });
    expect(rest).toEqual({ skipped: [], unchanged: 0, taskEnded: true });
    expect(pathsOf(files)).toEqual(['a b/go.sh', 'large', 'link', 'medium', 'none'].map((n) => `/output/tree/${n}`));
    expect(fetched.at(-1)).toEqual([11 * MIB + 11, 11 * MIB + 11]);
    const listing = (top) => succeeds(project.sh(`cd ${top}; find . -printf '%p %y %m %l\\n' | sort`));
    expect(await listing('out/tree')).toBe(await listing('tree'));
    await succeeds(project.sh('diff -r tree out/tree'));
    expect(await eventsOf(workspace, { op: 'inject', path: '/input/tree/large' })).toMatchObject([file]);
    expect(await eventsOf(workspace, { op: 'extract', path: '/output/tree/large' })).toMatchObject([file]);
  });

  test('takes more files than fit in one batch or one receipt', async () => {
    const names = Array.from({ length: 520 }, (_, i) => `many/${i}`);
    const { host, fs, inject, extract } = await setUp(Object.fromEntries(names.map((name) => [name, name])));
    expect(await inject([host('many')])).toHaveLength(520);
    await fs.rename('/input/many', '/output/many');
    expect(await extract(host('out'))).toMatchObject({ files: { length: 520 }, taskEnded: true });
    expect(names.map((name) => readFileSync(host(`out/${name}`), 'utf8'))).toEqual(names);
  });

  test('injects all of a file that claims to be empty', async () => {
    const { fs, inject } = await setUp();
    await inject(['/proc/version']);
    expect(await fs.readFile('/input/version', 'utf8')).toBe(readFileSync('/proc/version', 'utf8'));
  });

  test('replaces a link in input/, and never writes through it', async () => {
    const { host, fs, inject } = await setUp({ file: 'new', 'dir/kept': 'new' });
    await fs.writeFile('/scratch/kept', 'old');
    await fs.symlink('/scratch/kept', '/input/file');
    await fs.symlink('/scratch', '/input/dir');
    await inject([host('file'), host('dir')]);
    const paths = ['/input/file', '/input/dir/kept', '/scratch/kept'];
    expect(await Promise.all(paths.map((path) => fs.readFile(path, 'utf8')))).toEqual(['new', 'new', 'old']);
  });

  test.each([2 * MIB, 9 * MIB])('names a file of %i bytes that does not fit, and counts what it kept', async (size) => {
    const policy = { quotas: [{ bytes: MIB }] };
    const { host, fs, inject } = await setUp({ small: 'x', large: Buffer.alloc(size, 1) }, { policy });
    const error = await inject([host('small'), host('large')]).catch((error) => error);
    expect(error).toMatchObject({ code: 'EDQUOT', cures: [expect.stringContaining('raise the quota')] });
    expect(error.message).toContain(`Cannot inject ${host('large')}`);
    const kept = await fs.readdir('/input');
    expect(kept).not.toContain('large');
    expect(error.message).toContain(kept.length === 0 ? 'No file was injected' : 'Files injected before it: 1');
  });

  test('injects nothing if one source is missing', async () => {
    const { host, fs, inject } = await setUp({ fine: 'x' });
    await expect(inject([host('fine'), host('missing')])).rejects.toMatchObject({ code: 'ENOENT' });
    expect(await fs.readdir('/input')).toEqual([]);
  });

  test('leaves what is unfinished, unsafe or blocked, and then ends the task only by force', async () => {
    const { host, fs, extract } = await setUp({ 'out/taken/mine': 'mine' });
    for (const name of ['done', 'part.tmp', 'taken']) await fs.writeFile(`/output/${name}`, name);
    await fs.symlink('../input', '/output/up');
    const { skipped, taskEnded } = await extract(host('out'));
    expect(skipped.map(({ reason }) => reason).join()).toMatch(/temporary.*leads out.*in the way/);
    expect([taskEnded, readdirSync(host('out'))]).toEqual([false, ['done', 'taken']]);
    expect(await extract(host('out'), { force: true })).toMatchObject({ taskEnded: true });
  });

  test('leaves a file that changes before its turn comes', async () => {
    const { host, fs, extract } = await setUp();
    await fs.writeFile('/output/a', randomBytes(12 * MIB));
    await fs.writeFile('/output/b', randomBytes(12 * MIB));
    let change: Promise<void> | undefined;
    const result = await extract(host('out'), { onProgress: () => (change ??= fs.truncate('/output/b', 1)) });
    expect(result).toMatchObject({ skipped: [{ path: '/output/b', reason: 'it is still being changed' }] });
    expect([result.taskEnded, readdirSync(host('out'))]).toEqual([false, ['a']]);
  });

  test('says that the output is safe when the destination cannot be made', async () => {
    const { host, fs, extract } = await setUp({ file: '' });
    await fs.writeFile('/output/a', 'a');
    const message = expect.stringContaining('The output is still in the workspace');
    await expect(extract(host('file/out'))).rejects.toMatchObject({ name: 'SluiceError', code: 'ENOTDIR', message });
  });

  test('follows the output, copies each version once, and remakes a directory that was taken away', async () => {
    const { host, fs, extract } = await setUp();
    const [stop, seen] = [new AbortController(), []];
    const following = extract(host('out'), { follow: true, signal: stop.signal, onFile: (file) => seen.push(file) });
    await fs.writeFile('/output/dir/first', '1');
    await eventually(() => expect(seen).toHaveLength(1));
    rmSync(host('out/dir'), { recursive: true });
    await fs.writeFile('/output/dir/second', '2');
    stop.abort();
    expect(pathsOf((await following).files)).toEqual(['/output/dir/first', '/output/dir/second']);
    expect([existsSync(host('out/dir/first')), existsSync(host('out/dir/second'))]).toEqual([false, true]);
  });
});
