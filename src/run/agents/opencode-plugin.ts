/** opencode has plugins in place of hooks. This one sends what `hooks.ts` has the other agents send. */
export const OPENCODE_PLUGIN = `import { connect } from 'node:net';

const tell = (kind, event) =>
  new Promise((resolve) => {
    if (!process.env.SLUICE_HOOKS) return resolve();
    connect(process.env.SLUICE_HOOKS).on('error', resolve).on('close', resolve).resume()
      .end(kind + '\\n' + JSON.stringify(event));
  });

export const Sluice = async () => {
  const subagents = new Set();
  return {
    'chat.message': async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === 'text' && !part.synthetic).map((part) => part.text);
      if (!subagents.has(sessionID)) await tell('prompt', { prompt: typed.join('\\n') });
    },
    'tool.execute.before': ({ tool, callID }, { args }) =>
      tell('tool', { tool_name: tool, tool_use_id: callID, tool_input: args }),
    'tool.execute.after': ({ tool, callID }) => tell('tool-end', { tool_name: tool, tool_use_id: callID }),
    event: async ({ event: { type, properties } }) => {
      if (type === 'session.created' && properties.info.parentID) subagents.add(properties.info.id);
      if (type === 'session.idle' && !subagents.has(properties.sessionID)) await tell('stop', {});
    },
  };
};
`;
