import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { hashName } from '../base/names.js';
import { type Baseline, Behaviour, NO_BASELINE } from '../fs/gate/behaviour.js';
import { sluiceHome } from './catalog/home.js';

// A baseline spans workspaces, so it is kept beside them. It is only a hint: one that can't be read or written
// means starting afresh, never a failed run.

const fileOf = (agent: string, project: string | undefined): string =>
  join(sluiceHome(), 'baselines', `${hashName(`${agent}\0${project ?? ''}`).toString(36)}.json`);

export function watchBehaviour(agent: string, project: string | undefined): Behaviour {
  try {
    return new Behaviour(
      { ...NO_BASELINE, ...(JSON.parse(readFileSync(fileOf(agent, project), 'utf8')) as Baseline) },
      project !== undefined,
    );
  } catch {
    return new Behaviour(NO_BASELINE, project !== undefined);
  }
}

export function learnFrom(behaviour: Behaviour, agent: string, project: string | undefined): void {
  if (behaviour.isSuspect) return;
  const file = fileOf(agent, project);
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.${process.pid}`, JSON.stringify(behaviour.learnt()));
    renameSync(`${file}.${process.pid}`, file);
  } catch {}
}
