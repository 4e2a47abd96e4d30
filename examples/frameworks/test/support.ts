import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Workspace } from 'sluicefs';
import { expect, onTestFinished } from 'vitest';
import { collect, temporaryDirectory } from '../../../test/support/temporary.js';

export async function openWorkspace(options = {}) {
  const workspace = await Workspace.open({ path: join(temporaryDirectory(), 'workspace.db'), ...options });
  onTestFinished(() => workspace.close());
  return workspace;
}

/** A project with a note to correct, and a file that the rules hide. */
export function openProject() {
  const base = join(temporaryDirectory(), 'project');
  mkdirSync(base);
  writeFileSync(join(base, 'notes.txt'), 'helo\n');
  writeFileSync(join(base, '.env'), 'TOKEN=hunter2\n');
  return openWorkspace({ base, policy: { rules: [{ glob: '**/.env', ops: [] }] } });
}

/** What each scripted model asks of Sluice's tools. */
export const CALLS = [
  ['read_file', { path: '/notes.txt' }],
  ['read_file', { path: '/.env' }],
  ['write_file', { path: '/notes.txt', content: 'hello\n' }],
];

/** `seen` is all that the model was sent in its last turn. */
export async function expectGatedWork(workspace, seen) {
  expect(JSON.stringify(seen)).toContain('helo');
  expect(JSON.stringify(seen)).toMatch(/permission denied/i);
  expect(JSON.stringify(seen)).not.toContain('hunter2');
  expect(await workspace.fs.readFile('/notes.txt', 'utf8')).toBe('hello\n');
  expect(readFileSync(join(workspace.base, 'notes.txt'), 'utf8')).toBe('helo\n');
  const events = await collect(workspace.events());
  expect(events).toContainEqual(expect.objectContaining({ agent: 'writer', path: '/.env', outcome: 'denied' }));
  expect(events).toContainEqual(expect.objectContaining({ agent: 'writer', path: '/notes.txt', op: 'write' }));
}
