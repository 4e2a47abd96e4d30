// A real `turso --sync-server`, and a proxy in front of it that can fail in the ways that a network does.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { explain } from '../../src/cli/terminal/failure.js';
import { Workspace } from '../../src/index.js';
import { checkStore } from '../../src/workspace/fsck/store.js';
import { LocalWorkspace } from '../../src/workspace/local.js';
import { Sync } from '../../src/workspace/sync/sync.js';
import { succeeds } from './expectations.js';
import { makeProject } from './sluice.js';
import { temporaryDirectory } from './temporary.js';

// The package's own command would leave this program running when it is killed.
const PLATFORM = `@tursodatabase/cli-${process.platform}-${process.arch}${process.platform === 'linux' ? '-gnu' : ''}`;
const SERVER = join(dirname(createRequire(import.meta.url).resolve(`${PLATFORM}/package.json`)), 'tursodb');

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

async function startServer() {
  const finder = createServer();
  const port = await listen(finder);
  await once(finder.close(), 'close');
  const file = join(temporaryDirectory(), 'remote.db');
  const child = spawn(SERVER, [file, '--sync-server', `127.0.0.1:${port}`], { stdio: ['pipe', 'ignore', 'ignore'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(url, { method: 'OPTIONS' }).catch(() => undefined))) {
    expect(child.exitCode).toBeNull();
    await sleep(5);
  }
  return url;
}

/** `intercept` sees each request, and may change its body or resolve to how it is to fail. */
export async function startRemote() {
  const remote = {
    url: '',
    server: await startServer(),
    token: undefined,
    intercept: undefined,
    sentBytes: 0,
    /** The rows of a statement that the server itself runs. */
    async sql(sql) {
      const requests = [{ type: 'execute', stmt: { sql, args: [], named_args: [], want_rows: true } }];
      const body = JSON.stringify({ requests });
      const [result] = (await (await fetch(`${remote.server}/v2/pipeline`, { method: 'POST', body })).json()).results;
      if (result.error) throw new Error(result.error.message);
      return result.response.result.rows.map((row) => row.map((cell) => cell.value ?? cell.base64 ?? null));
    },
    async replaceServer() {
      remote.server = await startServer();
    },
  };
  const proxy = createServer(async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    const { authorization } = incoming.headers;
    if (!body) return;
    if (remote.token && authorization !== `Bearer ${remote.token}`)
      return response.writeHead(401).end(`not ${authorization}`);
    const request = { body, isCommit: body.includes('(id, digest, time)') };
    remote.sentBytes += body.length;
    const failure = await remote.intercept?.(request);
    if (failure === 'before') return response.destroy();
    const answer = await fetch(remote.server + incoming.url, { method: 'POST', body: request.body });
    const bytes = Buffer.from(await answer.arrayBuffer());
    if (failure === 'after') return response.destroy();
    response.writeHead(answer.status, { 'content-length': bytes.length });
    if (failure === 'midway') response.write(bytes.subarray(0, bytes.length >> 1), () => response.destroy());
    else response.end(bytes);
  });
  remote.url = `http://127.0.0.1:${await listen(proxy)}`;
  onTestFinished(() => {
    proxy.close();
    proxy.closeAllConnections();
  });
  return remote;
}

/** A directory of its own with the workspace `ws`, which syncs with `remote`. */
export async function cloneOf(remote) {
  const clone = withWorkspaces(makeProject());
  if (remote.token) clone.env.TURSO_DB_AUTH_TOKEN = remote.token;
  mkdirSync(dirname(clone.path));
  await clone.syncing((sync) => sync.begin().then(() => sync.pull({ isNew: true })), remote.url);
  return clone;
}

/** The same, made by the command. */
export async function initFrom(remote, options = [], files = {}) {
  const project = makeProject(files);
  await succeeds(project.sluice(['init', 'ws', '--sync-remote-url', remote.url, ...options]));
  return withWorkspaces(project);
}

export function withWorkspaces(project) {
  const pathOf = (id) => join(project.dir, '.agentfs', `${id}.db`);
  const use = async (work, id = 'ws') => {
    const workspace = await Workspace.open({ path: pathOf(id), create: false });
    try {
      return await work(workspace);
    } finally {
      await workspace.close();
    }
  };
  const withLocal = async (work, id = 'ws') => {
    const local = await LocalWorkspace.open({ path: pathOf(id) });
    return work(local).finally(() => local.close());
  };
  const syncing = (work, url) =>
    withLocal(async (local) => {
      const sync = await Sync.open(local, url, { token: project.env.TURSO_DB_AUTH_TOKEN });
      return work(sync).finally(() => sync.close());
    });
  const exclusively = (action, expected) =>
    syncing((sync) => sync[action]({})).then(({ standing }) => expect(expected).toContain(standing));
  return {
    ...project,
    withLocal,
    syncing,
    /** In this process, which is far cheaper than `sync`, the command. They reject unless the work got through. */
    push: () => exclusively('push', ['ahead', 'level']),
    pull: () => exclusively('pull', ['behind', 'ahead', 'level']),
    /** What fsck finds, in the log too. */
    problems: (id) => withLocal(async ({ store }) => (await checkStore(store, {})).problems, id),
    path: pathOf('ws'),
    use,
    sync: (...words) => project.sluice(['sync', 'ws', ...words]),
    put: (path, content) => use(({ fs }) => fs.writeFile(path, content)),
    get: (path, id) => use(({ fs }) => fs.readFile(path, 'utf8'), id),
    names: (id) => use(({ fs }) => fs.readdir('/'), id),
    rows: (query, id) => use(async (workspace) => (await workspace.sql(query)).rows, id),
  };
}

/** Bytes that are the same in every run. */
export function noise(length, seed = 1) {
  let state = seed;
  return Buffer.from(
    Uint32Array.from({ length: length / 4 }, () => (state = Math.imul(state, 1664525) + 1013904223)).buffer,
  );
}

export async function pushedOnce(token) {
  const remote = Object.assign(await startRemote(), { token });
  const a = await cloneOf(remote);
  await a.put('/shared', 'shared');
  await a.push();
  return { remote, a };
}

/** The cause and the cures of a sync that must fail, as the command prints them. */
export async function refusal(syncing) {
  const error = await syncing.catch((thrown) => thrown);
  expect(error, error?.stack).toMatchObject({
    name: 'SluiceError',
    cures: expect.arrayContaining([expect.any(String)]),
  });
  return [error.message, ...explain(error).cures].join('\n  ');
}

export const namesOn = async (remote) => (await remote.sql('SELECT name FROM fs_dentry ORDER BY name')).flat();
