import { diagnose } from '../../../run/doctor.js';
import { Workspace } from '../../../sdk/node/workspace.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { findProjectRoot } from '../../../workspace/catalog/project-root.js';
import { withWorkspace } from '../../open.js';
import { colours } from '../../terminal/colours.js';
import { printable } from '../../terminal/escape.js';
import { printJsonArray, printLines } from '../../terminal/output.js';

interface Options {
  json?: boolean;
  session?: string;
  agent?: string;
}

export async function doctor(subjects: string[], options: Options): Promise<void> {
  if (subjects.length > 0) return explain(subjects, options);
  const checks = await diagnose();
  if (checks.some(({ ok }) => !ok)) process.exitCode = 1;
  if (options.json) return printJsonArray(checks);
  return printLines(
    checks.flatMap(({ name, ok, detail, cures }) => [
      `${ok ? colours.green('ok  ') : colours.red('FAIL')}  ${printable(`${name}: ${detail}`)}`,
      ...(ok ? [] : cures.map((cure) => `        ${printable(cure)}`)),
    ]),
  );
}

async function explain(subjects: string[], { json, session, agent }: Options): Promise<void> {
  const ask = (workspace: Workspace): ReturnType<Workspace['visibility']> => workspace.visibility(subjects, { agent });
  const verdicts = await (session === undefined ? inNewWorkspace(ask) : withWorkspace(findWorkspace(session), ask));
  if (json) return printJsonArray(verdicts);
  return printLines(
    verdicts.map(
      ({ subject, visible, reason }) =>
        `${visible ? colours.green('visible') : colours.yellow('hidden ')}  ${printable(`${subject}: ${reason}`)}`,
    ),
  );
}

async function inNewWorkspace<T>(use: (workspace: Workspace) => Promise<T>): Promise<T> {
  const workspace = await Workspace.open({ path: ':memory:', base: await findProjectRoot(process.cwd()) });
  return use(workspace).finally(() => workspace.close());
}
