import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { temporaryDirectory } from '../../../test/support/temporary.js';
import { work } from '../claude-agent.js';
import { CALLS, expectGatedWork, openProject } from './support.js';

const resultsIn = ({ messages }) =>
  messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');

/** The events of the Messages API for the turn that follows `done` tool calls. */
function turn(done, model) {
  const [name, args] = CALLS[done] ?? [];
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [content_block, delta] = name
    ? [
        { type: 'tool_use', id: `toolu_${done}`, name: `mcp__sluice__${name}`, input: {} },
        { type: 'input_json_delta', partial_json: JSON.stringify(args) },
      ]
    : [
        { type: 'text', text: '' },
        { type: 'text_delta', text: 'Done.' },
      ];
  return [
    {
      type: 'message_start',
      message: { id: `msg_${done}`, type: 'message', role: 'assistant', model, content: [], usage },
    },
    { type: 'content_block_start', index: 0, content_block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: name ? 'tool_use' : 'end_turn' }, usage },
    { type: 'message_stop' },
  ];
}

async function serveModel() {
  const requests = [];
  const server = createServer(async (request, response) => {
    if (request.url.split('?')[0] !== '/v1/messages') return void response.writeHead(404).end();
    const body = await json(request);
    requests.push(body);
    const events = turn(resultsIn(body).length, body.model);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}

test('a model in the Claude Agent SDK works behind the gate, without the built-in tools', async () => {
  const workspace = await openProject();
  const { requests, url } = await serveModel();
  const home = temporaryDirectory();
  // This replaces the environment, so no account or setting of whoever runs the tests is used.
  const env = {
    PATH: '/usr/bin:/bin',
    HOME: home,
    TMPDIR: home,
    CLAUDE_CONFIG_DIR: home,
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: 'scripted',
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    DISABLE_TELEMETRY: '1',
    DISABLE_ERROR_REPORTING: '1',
    DISABLE_AUTOUPDATER: '1',
  };
  const settings = { env, cwd: home, settingSources: [], strictMcpConfig: true, persistSession: false, maxTurns: 6 };
  expect(await work(workspace, 'Correct the note.', settings)).toBe('Done.');

  const last = requests.at(-1);
  await expectGatedWork(workspace, last.messages);
  expect(resultsIn(last).map(({ is_error }) => is_error === true)).toEqual([false, true, false]);
  expect(last.tools.filter(({ name }) => ['Bash', 'Read', 'Write', 'Edit'].includes(name))).toEqual([]);
  const { input_schema } = last.tools.find(({ name }) => name === 'mcp__sluice__read_file');
  expect(input_schema.required).toEqual(['path']);
});
