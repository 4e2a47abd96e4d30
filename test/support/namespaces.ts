import { dirname } from 'node:path';
import { MAIN, type Project, type Result } from './sluice.js';

const CHECKOUT = dirname(dirname(dirname(MAIN)));
const NOBODY = 65534;

// For a private mount namespace: a /tmp of its own, where any user can reach the project, Node and Sluice.
const STAGE = `
stage=$TMPDIR; mount -t tmpfs -o mode=1777 stage "$stage"; cd "$stage"
mkdir job sluice bin; touch bin/node
mount --bind "$ROOT" job; mount --bind "$CHECKOUT" sluice; mount --bind "$NODE" bin/node
printf '#!/bin/sh\\nexec /tmp/bin/node /tmp/sluice/dist/cli/main.js "$@"\\n' > bin/sluice; chmod 755 bin/sluice
mount --rbind "$stage" /tmp; cd /tmp/job/project
export PATH=/tmp/bin:/usr/bin:/bin HOME=/tmp/job/user SLUICE_HOME=/tmp/job/state TMPDIR=/tmp`;

export function inNamespaces(
  project: Project,
  flags: string,
  script: string,
  env = {},
  timeout?: number,
): Promise<Result> {
  return project.sh(`unshare ${flags} bash -ec "$SCRIPT"`, {
    timeout,
    env: { ROOT: project.root, CHECKOUT, NODE: process.execPath, SCRIPT: `${STAGE}\n${script}`, ...env },
  });
}

/** For a script in a mount namespace: root becomes nobody, with a FUSE device of the mode that users' machines give it. */
export const AS_NOBODY = {
  prepare: `mknod -m 666 /tmp/fuse c 10 229; mount --bind /tmp/fuse /dev/fuse
    chmod 755 /tmp/job; chown -R ${NOBODY}:${NOBODY} . "$HOME" "$SLUICE_HOME"`,
  exec: `exec setpriv --reuid ${NOBODY} --regid ${NOBODY} --clear-groups bash -ec "$JOB"`,
};

export function asOrdinaryUser(project: Project, script: string): Promise<Result> {
  if (process.getuid?.() !== 0) return project.sh(script);
  return inNamespaces(project, '--mount', `${AS_NOBODY.prepare}\n${AS_NOBODY.exec}`, { JOB: script });
}
