import { MockLanguageModelV3 } from 'ai/test';

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
const turn = (part, unified) => ({ content: [part], finishReason: { unified }, usage, warnings: [] });

/** Makes one call a turn, then says "Done." */
export function scriptedModel(calls) {
  const turns = calls.map(([toolName, args], index) =>
    turn({ type: 'tool-call', toolCallId: `call-${index}`, toolName, input: JSON.stringify(args) }, 'tool-calls'),
  );
  return new MockLanguageModelV3({
    doGenerate: async () => turns.shift() ?? turn({ type: 'text', text: 'Done.' }, 'stop'),
  });
}
