import { existsSync, readFileSync } from 'node:fs';
import { SluiceError } from '../../base/errors.js';
import { ENV } from './bubblewrap/bubblewrap.js';
import type { AgentUser } from './spec.js';

const NOBODY = 65534;
const SETPRIV = ['/usr/bin/setpriv', '/bin/setpriv'];
/** These make the C library load or write files, so they must not reach setpriv, which starts as root. */
const LOADER_VARIABLE = /^(LD_|MALLOC_|GLIBC_TUNABLES$|GCONV_PATH$|LOCPATH$|NLSPATH$)/;

/** A user namespace won't do for root: whatever uid it shows, the kernel still lets that user read root's files. */
export function agentUser(): AgentUser {
  const uid = process.geteuid?.() ?? 0;
  if (uid !== 0) return { uid, gid: process.getegid?.() ?? 0 };
  const refuse = (why: string, cure: string): SluiceError =>
    new SluiceError('no-sandbox', `A channel's command must not run as root, and ${why}.`, cure);
  const setpriv = SETPRIV.find((path) => existsSync(path));
  if (!setpriv) throw refuse('setpriv is not installed', 'Install util-linux, or start Sluice as an ordinary user.');
  if (!isMapped('uid') || !isMapped('gid')) {
    throw refuse(`this user namespace has no user ${NOBODY}`, 'Map that user, or start Sluice as an ordinary user.');
  }
  const isHeldBack = (variable: string): boolean => LOADER_VARIABLE.test(variable);
  const wrap = (command: readonly string[], env: Record<string, string>): string[] => {
    const late = Object.entries(env).flatMap(([name, value]) => (isHeldBack(name) ? `${name}=${value}` : []));
    const flags = [
      `--reuid=${NOBODY}`,
      `--regid=${NOBODY}`,
      '--clear-groups',
      '--inh-caps=-all',
      '--bounding-set=-all',
    ];
    return [setpriv, ...flags, '--', ...(late.length > 0 ? [ENV, ...late] : []), ...command];
  };
  const options = ['CAP_SETUID', 'CAP_SETGID', 'CAP_SETPCAP'].flatMap((name) => ['--cap-add', name]);
  return { uid: NOBODY, gid: NOBODY, change: { options, isHeldBack, wrap } };
}

function isMapped(kind: 'uid' | 'gid'): boolean {
  return readFileSync(`/proc/self/${kind}_map`, 'utf8')
    .split('\n')
    .some((line) => {
      const [first = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
      return first <= NOBODY && NOBODY < first + count;
    });
}
