import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export const resultsIn = ({ messages }) =>
  messages.flatMap(({ content }) => content).filter(({ type }) => type === 'tool_result');

/** The events of the Messages API for the turn that follows `done` tool calls. */
function turn(calls, done, model) {
  const [name, args] = calls[done] ?? [];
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

export async function serveModel(calls) {
  const requests = [];
  const server = createServer(async (request, response) => {
    if (request.url.split('?')[0] !== '/v1/messages') return void response.writeHead(404).end();
    const body = await json(request);
    requests.push(body);
    const events = turn(calls, resultsIn(body).length, body.model);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}

/** This replaces the environment, so no account or setting of whoever runs the tests is used. */
export const environmentFor = (url, home) => ({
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
});
