import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inNamespaces } from './namespaces.js';
import { makeProject } from './sluice.js';

/**
 * A project on a machine that passes for `platform`. Its scripts run as an ordinary user with a network and a /tmp
 * of their own, where the project is /tmp/job/project. `recorded` reads what a stand-in program noted.
 */
export function onPlatform(platform, files = {}, afterTest = undefined) {
  const project = makeProject(files, afterTest);
  mkdirSync(join(project.root, 'stand-ins'));
  const recorded = (name) => {
    const file = join(project.root, 'stand-ins', name);
    return existsSync(file) ? readFileSync(file, 'utf8') : '';
  };
  const sh = (script, env = {}) =>
    inNamespaces(
      project,
      '--user --map-root-user --mount --net',
      `ip link set lo up
      export NODE_OPTIONS='--import /tmp/sluice/test/support/as-platform.js'
      exec unshare --user --map-user=501 --map-group=20 bash -ec "$JOB"`,
      { JOB: script, PLATFORM: platform, STAND_INS: '/tmp/job/stand-ins', ...env },
    );
  return { ...project, sh, recorded, argumentsOf: (name) => recorded(name).split('\0').slice(0, -1) };
}
