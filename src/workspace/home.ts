import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** Where `sluice run` keeps its workspaces. */
export function sluiceHome(): string {
  const { SLUICE_HOME, XDG_STATE_HOME } = process.env;
  return resolve(SLUICE_HOME || join(XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'sluice'));
}
