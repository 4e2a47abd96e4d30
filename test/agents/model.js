// A scripted model for Anthropic's, OpenAI's and Google's protocols, on 127.0.0.1:8900. A prompt is its script: each
// `<sh COMMAND />` or `<write PATH />` in it becomes a tool call. The last answer counts the conversation's scripts, and
// repeats what the tools said. Each request's key is noted in the file $KEYS.
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const stepsIn = (text = '') => [...text.matchAll(/<(sh|write) (.*?) \/>/g)].map(([, kind, value]) => ({ kind, value }));
const flatten = (content) =>
  typeof content === 'string'
    ? content
    : [content]
        .flat()
        .map((part) => part?.text ?? '')
        .join('\n');
let calls = 0;

/** `turns` are `{ said }` and `{ result }`. Returns a step, or `{ text }`. */
function next(turns, hasTools) {
  const isScript = ({ said }) => stepsIn(said).length > 0;
  const latest = turns.findLastIndex(isScript);
  if (!hasTools || latest < 0) return { text: '{}' };
  const results = turns.slice(latest).flatMap(({ result }) => result ?? []);
  const wasTold = turns.some(({ said }) => said?.includes('has taken back file changes'));
  const text = `DONE prompts=${turns.filter(isScript).length}${wasTold ? ' told' : ''} ${results.join(' ').slice(0, 2000)}`;
  return stepsIn(turns[latest].said)[results.length] ?? { text };
}

function anthropic({ messages, tools = [], model }) {
  const turns = messages
    .filter(({ role }) => role !== 'assistant')
    .flatMap(({ content }) => [content].flat())
    .map((part) => (part.type === 'tool_result' ? { result: flatten(part.content) } : { said: flatten(part) }));
  const { text, kind, value } = next(turns, tools.length > 0);
  const { name, input_schema } = tools.find(({ name }) => name.toLowerCase() === (kind === 'sh' ? 'bash' : kind)) ?? {};
  const path = input_schema?.properties.filePath ? 'filePath' : 'file_path';
  const input = kind === 'sh' ? { command: value, description: 'A step' } : { [path]: value, content: 'written\n' };
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [content_block, delta] = text
    ? [
        { type: 'text', text: '' },
        { type: 'text_delta', text },
      ]
    : [
        { type: 'tool_use', id: `toolu_${Date.now()}${calls}`, name, input: {} },
        { type: 'input_json_delta', partial_json: JSON.stringify(input) },
      ];
  return [
    {
      type: 'message_start',
      message: { id: `msg_${Date.now()}${calls}`, type: 'message', role: 'assistant', model, content: [], usage },
    },
    { type: 'content_block_start', index: 0, content_block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: text ? 'end_turn' : 'tool_use' }, usage },
    { type: 'message_stop' },
  ];
}

function openai({ input }) {
  const turns = input.flatMap((item) => {
    if (item.type?.endsWith('call_output')) return { result: flatten(item.output) };
    return item.role === 'user' || item.role === 'developer' ? { said: flatten(item.content) } : [];
  });
  const { text, kind, value } = next(turns, true);
  const cmd =
    kind === 'sh'
      ? value
      : `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${value}\n+written\n*** End Patch\nEND`;
  const id = `${Date.now()}${calls}`;
  const item = text
    ? { type: 'message', role: 'assistant', id: `msg_${id}`, content: [{ type: 'output_text', text }] }
    : {
        type: 'function_call',
        name: 'exec_command',
        call_id: `call_${id}`,
        arguments: JSON.stringify({ cmd, yield_time_ms: 30_000 }),
      };
  return [
    { type: 'response.created', response: { id } },
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { id, usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 } } },
  ];
}

function google({ contents, tools = [] }) {
  const turns = contents
    .filter(({ role }) => role === 'user')
    .flatMap(({ parts }) => parts)
    .map(({ text, functionResponse }) =>
      functionResponse ? { result: JSON.stringify(functionResponse.response) } : { said: text },
    );
  const { text, kind, value } = next(turns, tools.length > 0);
  const functionCall =
    kind === 'sh'
      ? { name: 'run_shell_command', args: { command: value } }
      : { name: 'write_file', args: { file_path: value, content: 'written\n' } };
  return [
    { candidates: [{ content: { role: 'model', parts: [text ? { text } : { functionCall }] }, finishReason: 'STOP' }] },
  ];
}

const PROTOCOLS = [
  [/\/v1\/messages(\?|$)/, anthropic],
  [/\/v1\/responses$/, openai],
  [/:streamGenerateContent/, google],
];

createServer(async (request, response) => {
  const { url, method, headers } = request;
  const [, protocol] = PROTOCOLS.find(([pattern]) => method === 'POST' && pattern.test(url)) ?? [];
  if (!protocol) return response.writeHead(404).end();
  calls++;
  appendFileSync(process.env.KEYS, `${headers['x-api-key'] ?? headers['x-goog-api-key'] ?? headers.authorization}\n`);
  const events = protocol(await json(request));
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  response.end(
    events.map((event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`).join(''),
  );
})
  // Codex tries a WebSocket first.
  .on('upgrade', (_, socket) => socket.end('HTTP/1.1 426 Upgrade Required\r\nContent-Length: 0\r\n\r\n'))
  .listen(8900, '127.0.0.1', () => console.log('ready'));
