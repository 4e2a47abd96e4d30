import { expect, test } from 'vitest';
import { work } from '../ai.js';
import { scriptedModel } from './scripted-model.js';
import { CALLS, expectGatedWork, openProject } from './support.js';

test('a model in the AI SDK works behind the gate, and sees a refusal as an error', async () => {
  const workspace = await openProject();
  const model = scriptedModel(CALLS);
  expect(await work(workspace, model, 'Correct the note.')).toBe('Done.');

  const { prompt, tools } = model.doGenerateCalls.at(-1);
  await expectGatedWork(workspace, prompt);
  const outputs = prompt.filter(({ role }) => role === 'tool').map(({ content }) => content[0].output.type);
  expect(outputs).toEqual(['text', 'error-text', 'text']);
  expect(tools.find(({ name }) => name === 'read_file').inputSchema.required).toEqual(['path']);
  expect(await workspace.tools.getByName('read_file')).toHaveLength(2);
});
