import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';

/** Where a project keeps its own workspaces, as AgentFS does. */
export const LOCAL_DIRECTORY = '.agentfs';

/** Where `sluice run` keeps its workspaces. */
export function sluiceHome(): string {
  return resolve(process.env.SLUICE_HOME || defaultHome());
}

export function defaultHome(): string {
  return resolve(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'sluice');
}

/** Where the person's own settings are. */
export function configDirectory(): string {
  const configured = process.env.XDG_CONFIG_HOME ?? '';
  // A relative one would be looked for in the project.
  return join(isAbsolute(configured) ? configured : join(homedir(), '.config'), 'sluice');
}
