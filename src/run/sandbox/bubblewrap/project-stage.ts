import { mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { isWithin } from '../../../base/paths.js';
import { realPath } from '../../../platform/real-path.js';
import type { Mount, SandboxSpec } from '../spec.js';
import { BASE_SYSTEM, ESSENTIAL, WIDER_SYSTEM } from '../system.js';
import { type Identity, passwdFor, sshIncludes } from './accounts.js';
import { hasUserNamespaces, identityOptions, isReachable, kernelSettings, nestingMounts, rootsOwn } from './as-root.js';
import { baseSystem } from './layout.js';
import type { Stage } from './stage.js';

/** The system, and the command's home with its tools. */
export function projectStage({ command, env, home, reach, view }: SandboxSpec, bwrap: string): Stage {
  const fileWith = (text: string): string => {
    const file = join(mkdtempSync(join(view.scratch, 'file-')), 'file');
    writeFileSync(file, text, { mode: 0o755 });
    return file;
  };
  const self = { uid: process.geteuid?.() ?? 0, gid: process.getegid?.() ?? 0 };
  const isRoot = self.uid === 0;
  // As the project's owner, whose id git has noted for each file.
  const identity: Identity = (isRoot && hasUserNamespaces() && statSync(reach.root, { throwIfNoEntry: false })) || self;
  const passwd = passwdFor(identity);
  const replaced = [
    ...(passwd ? [[realPath('/etc/passwd') ?? '/etc/passwd', passwd]] : []),
    ...(isRoot ? [] : sshIncludes()),
  ];
  const mounts: Mount[] = [
    ...projectSystem(reach.root),
    ...home.filter((mount) => !isRoot || !('source' in mount) || mount.source !== mount.at || isReachable(mount.at)),
    ...replaced.map(([at = '', text = '']): Mount => ({ kind: 'read-only', at, source: fileWith(text) })),
    ...(isRoot ? [...kernelSettings(), ...nestingMounts(realPath(bwrap) ?? bwrap, fileWith)] : []),
  ];
  return {
    mounts,
    command,
    env: { TMPDIR: '/tmp', ...env },
    inheritsEnv: true,
    ...(isRoot && {
      secrets: rootsOwn(),
      fakesChown: true,
      options: hasUserNamespaces() ? identityOptions(identity) : [],
    }),
  };
}

export function projectSystem(project: string): Mount[] {
  const wider = WIDER_SYSTEM.flatMap((at): Mount[] => {
    const source = realPath(at);
    return source === undefined ? [] : [{ kind: 'read-only', at, source }];
  });
  // What lies beside a project or a home in /opt or /usr/src is likely to be another.
  const neighbourhoods = [project, homedir()]
    .map((path) => (ESSENTIAL.test(dirname(path)) ? path : dirname(path)))
    .filter((path) => (BASE_SYSTEM.test(path) || isWithin(path, '/opt')) && !ESSENTIAL.test(path));
  const userRuntime = process.env.XDG_RUNTIME_DIR;
  return [
    ...baseSystem(),
    ...wider,
    { kind: 'private', at: '/var/tmp' },
    ...(userRuntime?.startsWith('/run/') ? [{ kind: 'directory', at: resolve(userRuntime) } as const] : []),
    ...neighbourhoods.map((at): Mount => ({ kind: 'frame', at })),
  ];
}
