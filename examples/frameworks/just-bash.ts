import { Bash } from 'just-bash';
import type { Workspace } from 'sluicefs';
import { agentfs } from 'sluicefs/just-bash';

/** Runs a script in just-bash, which needs no mount and starts no process. */
export async function runScript(workspace: Workspace, script: string) {
  const fs = await agentfs(workspace.agent('shell'), '/workspace');
  return new Bash({ fs, cwd: '/workspace' }).exec(script);
}
