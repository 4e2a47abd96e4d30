import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { realPath } from '../../platform/real-path.js';
import { configDirectory } from '../../workspace/catalog/home.js';
import { AGENTS, type AgentProfile } from './profiles.js';

/** Sluice's profiles with the person's, each in `agents/NAME.json` of their config. A project can add none. */
export async function loadProfiles(): Promise<readonly AgentProfile[]> {
  const directory = realPath(join(configDirectory(), 'agents'));
  const files = directory === undefined ? [] : readdirSync(directory).filter((name) => /^[^.].*\.json$/i.test(name));
  if (directory === undefined || files.length === 0) return AGENTS;
  const { readProfile } = await import('./profile-file.js');
  const profiles = new Map(AGENTS.map((profile) => [profile.name, profile]));
  for (const file of files.sort()) {
    const name = file.slice(0, -'.json'.length).toLowerCase();
    profiles.set(name, readProfile(join(directory, file), profiles.get(name) ?? { name, commands: [name], state: [] }));
  }
  return [...profiles.values()];
}
