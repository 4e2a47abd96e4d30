import { expect, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { work } from '../claude-agent.js';
import { environmentFor, resultsIn, serveModel } from './scripted-messages.js';
import { CALLS, expectGatedWork, openProject } from './support.js';

test('a model in the Claude Agent SDK works behind the gate, without the built-in tools', async () => {
  const workspace = await openProject();
  const { requests, url } = await serveModel(CALLS);
  const home = temporaryDirectory();
  const env = environmentFor(url, home);
  const settings = { env, cwd: home, settingSources: [], strictMcpConfig: true, persistSession: false, maxTurns: 6 };
  expect(await work(workspace, 'Correct the note.', settings)).toBe('Done.');

  const last = requests.at(-1);
  await expectGatedWork(workspace, last.messages);
  expect(resultsIn(last).map(({ is_error }) => is_error === true)).toEqual([false, true, false]);
  expect(last.tools.filter(({ name }) => ['Bash', 'Read', 'Write', 'Edit'].includes(name))).toEqual([]);
  const { input_schema } = last.tools.find(({ name }) => name === 'mcp__sluice__read_file');
  expect(input_schema.required).toEqual(['path']);
});
