import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { withSettings } from '../../src/run/settings/with-settings.js';
import { LocalWorkspace } from '../../src/workspace/local.js';
import { makeProject } from './sluice.js';

const textOf = (settings) => (typeof settings === 'string' ? settings : JSON.stringify(settings));

/** A project with these settings, whose home and `$SLUICE_HOME` this process takes for its own. */
export function projectWith({ theirs = undefined, own = undefined } = {}) {
  const project = makeProject();
  const user = project.env.HOME;
  vi.stubEnv('HOME', user);
  vi.stubEnv('SLUICE_HOME', project.home);
  vi.stubEnv('XDG_CONFIG_HOME', undefined);
  onTestFinished(() => void vi.unstubAllEnvs());
  mkdirSync(join(user, '.config/sluice'), { recursive: true });
  mkdirSync(join(user, 'data'));
  if (own !== undefined) writeFileSync(join(user, '.config/sluice/config.json'), textOf(own));
  if (theirs !== undefined) project.write('sluice.json', textOf(theirs));
  const open = async (options = { base: project.dir }) => {
    const local = await LocalWorkspace.open({ path: join(project.root, 'w.db'), ...options });
    onTestFinished(() => local.close());
    return local;
  };
  return { ...project, user, data: join(user, 'data'), open };
}

/** The options that a run would get, and what it would say. */
export async function resolved(local, given = {}) {
  const notices = [];
  const { onNotice: _, ...options } = await withSettings(local, { ...given, onNotice: (text) => notices.push(text) });
  return { options, notices };
}
