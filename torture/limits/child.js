// Tries one limit in the current directory, and prints a line of JSON for each figure.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Workspace } from '../../dist/index.js';
import { GROWTH } from './growth.js';
import { PAST } from './past.js';

const MAX_MESSAGE_CHARACTERS = 2500;
/** Less than this is mostly noise. */
const SHORTEST_MS = 20;

const closers = [];
const directory = () => mkdtempSync(resolve('../trial-'));

function report(figures) {
  console.log(JSON.stringify({ ...figures, peak: Math.round(process.resourceUsage().maxRSS / 1024) }));
}

async function processorMs(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return Math.round((user + system) / 1000);
}

const means = {
  directory,

  async open({ isProject, ...options } = {}) {
    const home = directory();
    mkdirSync(join(home, 'project'));
    const base = isProject ? join(home, 'project') : undefined;
    const workspace = await Workspace.open({ path: join(home, 'w.db'), base, ...options });
    closers.push(workspace);
    return workspace;
  },

  /** Resolves to a way to send requests to a workspace as its owner. A failure is thrown, with its problem's code. */
  async gateway() {
    const { startGateway } = await import('../../dist/server/gateway/server.js');
    const running = await startGateway({ data: directory(), logLevel: 'silent' });
    closers.push(running);
    const grant = { tenant: 'acme', workspace: null, agent: null, home: null, expiresAt: null };
    const headers = { Authorization: `Bearer ${(await running.gateway.registry.tokens.create(grant)).token}` };
    async function send(method, route, json) {
      const body = JSON.stringify(json);
      const response = await fetch(`${running.url}/v1/workspaces${route}`, { method, headers, body });
      if (response.ok) return response;
      const { code, detail } = await response.json();
      throw Object.assign(new Error(detail), { code });
    }
    await send('POST', '', { id: 'w' });
    return (method, route, json) => send(method, `/w${route}`, json);
  },

  async refuses(what, code, attempt) {
    const isClear = (error) => error.code === code && error.message.length < MAX_MESSAGE_CHARACTERS;
    const refusalMs = await processorMs(() => assert.rejects(attempt, isClear, `${what} should give ${code}`));
    report({ what, refusalMs, text: `${code} in ${refusalMs} ms` });
  },

  async bears(what, work) {
    report({ what, text: `done in ${await processorMs(work)} ms` });
  },
};

async function grow({ usual, job }) {
  const times = new Map();
  // The first round only warms the code.
  for (const size of [usual, usual, 10 * usual]) {
    const step = async (what, work) => times.set(what, [...(times.get(what) ?? []), await processorMs(work)]);
    await job(size, { ...means, step });
  }
  for (const [what, [, small, large]] of times) {
    const growth = large / Math.max(small, SHORTEST_MS);
    report({ what, growth, text: `${small} ms for ${usual} and ${large} ms for ${10 * usual}` });
  }
}

const name = process.argv[2];
assert.ok(PAST[name] ?? GROWTH[name], `There is no limit named ${name}.`);
await (PAST[name] ? PAST[name](means) : grow(GROWTH[name]));
for (const each of closers) await each.close();
