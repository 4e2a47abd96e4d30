import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { type OpenOptions, Workspace } from '../../src/index.js';
import type { Project } from './sluice.js';
import { collect } from './temporary.js';

/** Opens the workspace `job` in this process, where the project's commands find it too. */
export async function openJob(project: Project, options: OpenOptions = { channel: true }, id = 'job') {
  vi.stubEnv('SLUICE_HOME', project.home);
  project.write('.agentfs/.keep', '');
  const workspace = await Workspace.open({ path: join(project.dir, '.agentfs', `${id}.db`), ...options });
  onTestFinished(async () => {
    await workspace.close();
    vi.unstubAllEnvs();
  });
  return workspace;
}

export const eventsOf = (workspace: Workspace, filter = {}) => collect(workspace.events(filter));

export const jsonLines = (text: string) => (text.match(/.+/g) ?? []).map((line) => JSON.parse(line));

/** Waits for something that another process does. */
export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 25 });
