import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { condaProgram } from '../../scripts/conda.js';
import { succeeds } from './expectations.js';
import { makeProject } from './sluice.js';

export const START = 'git init -qb main; seq 20 > a; echo b > b; git add .; git commit -qm Start';
export const AGENT_COMMITS = 'sed -i s/^2$/agent/ a; git commit -qam Agent';
export const PERSON_COMMITS = 'sed -i s/^19$/person/ a; git commit -qam Person';
export const OWN_STATE =
  'git symbolic-ref HEAD; git for-each-ref | grep -v sluice; git ls-files --stage; git stash list';
export const FSCK = 'git fsck --strict --no-dangling 2>&1';
/** Waits inside a run, which was started with `--allow ../signals`, for the test to call `go`. */
export const WAIT = 'echo waiting; until [ -e "$SIGNALS/go" ]; do sleep .05; done; rm "$SIGNALS/go"';

/** A project that `start` and `setup` make a repository of, with the workspace `w`. */
export async function repository(setup = '', start = START, { currentGit = false } = {}) {
  const project = makeProject();
  const programs = currentGit ? realpathSync(dirname(condaProgram('git'))) : undefined;
  if (programs) project.env.PATH = `${programs}:${project.env.PATH}`;
  // A checkout below /tmp has that git where a sandbox shows nothing.
  const allowed = programs ? ['--allow', dirname(programs)] : [];
  project.env.SIGNALS = `${project.root}/signals`;
  const host = (script: string, options = {}) => succeeds(project.sh(script, options));
  await host(`mkdir "$SIGNALS"; ${start}\n${setup}`);
  const agent = (script: string, options = {}) =>
    succeeds(project.sluice(['run', '--session', 'w', ...allowed, '--', 'bash', '-ec', script], options));
  /** Runs `before`, waits for the host to run `meanwhile`, and runs `after`. Resolves to what both sides printed. */
  const during = async (before: string, meanwhile: string, after: string, flags: string[] = []) => {
    const script = `${before}\n${WAIT}\n${after}`;
    const run = project.start([
      'run',
      '--session',
      'w',
      '--allow',
      `${project.root}/signals`,
      ...allowed,
      ...flags,
      '--',
      'bash',
      '-ec',
      script,
    ]);
    await run.printed('waiting');
    const said = await host(`${meanwhile}\nsleep .3; touch "$SIGNALS/go"`);
    return { host: said, agent: (await succeeds(run.finished)).replace('waiting\n', '') };
  };
  return { project, host, agent, during };
}
