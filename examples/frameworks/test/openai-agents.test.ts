import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTracingDisabled } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { sluiceEditor, sluiceShell } from 'sluicefs/openai-agents';
import { expect, test } from 'vitest';
import { work } from '../openai-agents.js';
import { CALLS, expectGatedWork, openProject, openWorkspace } from './support.js';

setTracingDisabled(true);

const scripted = (items) => new ScriptedModel([...items, assistantMessage('Done.')].map((item) => [item]));
const update = (path, diff, moveTo) => ({ type: 'update_file', path, diff, moveTo });

test('a model in the OpenAI Agents SDK works behind the gate', async () => {
  const workspace = await openProject();
  const model = scripted(CALLS.map(([name, args], index) => functionCall(name, args, { callId: `call-${index}` })));
  expect(await work(workspace, model, 'Correct the note.')).toBe('Done.');
  await expectGatedWork(workspace, model.lastCall.request.input);
});

test('its shell sees what its editor patched, and neither touches the project', async () => {
  const workspace = await openProject();
  const commands = ['cat notes.txt .env', 'echo made > made.txt'];
  const model = scripted([
    { type: 'apply_patch_call', callId: 'a', status: 'completed', operation: update('notes.txt', '@@\n-helo\n+hello') },
    { type: 'shell_call', callId: 'b', status: 'completed', action: { commands } },
  ]);
  await work(workspace, model, 'Correct the note.');

  const { input } = model.lastCall.request;
  await expectGatedWork(workspace, input);
  expect(input.at(-1).output).toMatchObject([
    { stdout: 'hello\n', outcome: { type: 'exit', exitCode: 1 } },
    { stdout: '', stderr: '', outcome: { type: 'exit', exitCode: 0 } },
  ]);
  expect(await workspace.fs.readFile('/made.txt', 'utf8')).toBe('made\n');
  expect(existsSync(join(workspace.base, 'made.txt'))).toBe(false);
});

test("the shell bounds output and time, and the model can't raise the bounds", async () => {
  const shell = sluiceShell(await openProject(), { maxOutputBytes: 4, net: 'none' });
  const { output } = await shell.run({ commands: ['yes | head -c 1000000; exit 124'], maxOutputLength: 1000 });
  expect(output).toEqual([
    { stdout: 'y\ny\n\n[999996 more bytes left out]', stderr: '', outcome: { type: 'exit', exitCode: 124 } },
  ]);
  expect((await shell.run({ commands: ['sleep 100'], timeoutMs: 200 })).output[0].outcome).toEqual({ type: 'timeout' });
});

test('the editor creates, moves and deletes', async () => {
  const workspace = await openWorkspace();
  const editor = sluiceEditor(workspace);
  await editor.createFile({ type: 'create_file', path: 'a/one.txt', diff: '+one\n+two\n+' });
  expect(await editor.updateFile(update('a/one.txt', '@@\n one\n-two\n+$& 2', 'b/two.txt'))).toEqual({
    status: 'completed',
  });
  expect(await workspace.fs.readFile('/b/two.txt', 'utf8')).toBe('one\n$& 2\n');
  await editor.deleteFile({ type: 'delete_file', path: 'b/two.txt' });
  expect(await workspace.fs.glob('**/*.txt')).toEqual([]);
  expect(await workspace.tools.getByName('apply_patch')).toHaveLength(3);
});

test('a patch that would lose something fails, and changes nothing', async () => {
  const workspace = await openWorkspace();
  const files = { a: 'one\n', b: 'two\n', latin: 'one\ncaf\xe9\n' };
  for (const [path, content] of Object.entries(files)) await workspace.fs.writeFile(path, content, 'latin1');
  const editor = sluiceEditor(workspace);
  const results = [
    await editor.createFile({ type: 'create_file', path: 'a', diff: '+new' }),
    await editor.updateFile(update('a', '@@\n-absent\n+new', 'c')),
    await editor.updateFile(update('a', '@@\n-one\n+new', 'b')),
    await editor.updateFile(update('latin', '@@\n-one\n+new')),
  ];
  expect(results).toEqual(Array(4).fill({ status: 'failed', output: expect.any(String) }));
  for (const [path, content] of Object.entries(files))
    expect(await workspace.fs.readFile(path, 'latin1')).toBe(content);
});
