import { SluiceError } from '../../../base/errors.js';
import { type Explanation, explainPolicy } from '../../../fs/policy/explain.js';
import { OPS, type Op, underWorkspace } from '../../../fs/policy/policy.js';
import { findWorkspace, latestWorkspace } from '../../../workspace/catalog/catalog.js';
import { loadPolicyFile } from '../../../workspace/local.js';
import { withWorkspace } from '../../open.js';
import { meaningsOf, withoutWorkspaceRoot } from '../../path-arguments.js';
import { colours } from '../../terminal/colours.js';
import { printable, printableJson, printableName } from '../../terminal/escape.js';
import { printLines } from '../../terminal/output.js';

const VERDICT_COLOURS = { allow: colours.green, ask: colours.yellow, deny: colours.red };

interface Options {
  policy?: string;
  session?: string;
  channel?: boolean;
  json?: boolean;
}

export async function explain(path: string, opWord: string, options: Options): Promise<void> {
  const op = OPS.find((known) => known === opWord.toLowerCase());
  if (!op) throw new SluiceError('usage', `"${opWord}" is not an operation.`, `Use one of ${OPS.join(', ')}.`);
  const { explanation, source } = await ask(path, op, options);
  if (options.json) return printLines([printableJson({ ...explanation, op, rule: explanation.rule ?? null })]);
  const { verdict, reason } = explanation;
  return printLines([
    `${VERDICT_COLOURS[verdict](verdict)} ${op} ${printableName(explanation.path)}`,
    `  ${printable(reason)}`,
    `  Policy: ${printable(source)}`,
  ]);
}

async function ask(argument: string, op: Op, options: Options): Promise<{ explanation: Explanation; source: string }> {
  const { policy: file, session, channel = false } = options;
  const pathIn = (base: string | undefined) =>
    underWorkspace(withoutWorkspaceRoot(argument) ?? (meaningsOf(argument, base)[0] as string));
  const latest = () => (file === undefined && !channel ? latestWorkspace() : undefined);
  const entry = session === undefined ? latest() : findWorkspace(session);
  if (entry) {
    const explanation = await withWorkspace(entry, (workspace) => workspace.explain(pathIn(workspace.base), op));
    return { explanation, source: `that of the workspace ${entry.id}` };
  }
  const policy = file === undefined ? undefined : await loadPolicyFile(file);
  return {
    explanation: explainPolicy(policy, channel, pathIn(channel ? undefined : process.cwd()), op),
    source: file ?? `the default for a ${channel ? 'channel' : 'project'}`,
  };
}
