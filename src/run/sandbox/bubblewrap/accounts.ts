// In a user namespace, the command's user is the only one. These files keep the system's tools content with that.
import { readdirSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { readSmallFile } from '../../../platform/files.js';
import { realPath } from '../../../platform/real-path.js';

const SSH = '/etc/ssh';
const MAX_INCLUDE_DEPTH = 16;

export interface Identity {
  readonly uid: number;
  readonly gid: number;
}

/**
 * /etc/passwd with the command's user and its home, if the host's says otherwise. Java and ssh ask there and not $HOME,
 * and a directory service's socket is not in the sandbox.
 */
export function passwdFor({ uid, gid }: Identity): string | undefined {
  const lines = (readSmallFile('/etc/passwd') ?? '').split('\n');
  const own = lines.find((line) => line.split(':')[2] === `${uid}`);
  const [name = ownName(uid), , , , about = '', home, shell = '/bin/sh'] = own?.split(':') ?? [];
  if (home === homedir() || /[:\n]/.test(homedir())) return undefined;
  return [[name, 'x', uid, gid, about, homedir(), shell].join(':'), ...lines.filter((line) => line !== own)].join('\n');
}

function ownName(uid: number): string {
  try {
    return uid === process.geteuid?.() ? userInfo().username : 'user';
  } catch {
    return 'user';
  }
}

/** The files that ssh's settings include, with their texts. It refuses them if they seem to be nobody's, as root's do. */
export function sshIncludes(text = readSmallFile(join(SSH, 'ssh_config')), depth = 0): [at: string, text: string][] {
  if (text === undefined || depth > MAX_INCLUDE_DEPTH) return [];
  const patterns = [...text.matchAll(/^\s*include[\s=]+(.*)/gim)].flatMap(
    ([, words = '']) => words.match(/[^\s"]+/g) ?? [],
  );
  return patterns
    .flatMap((pattern) => matching(resolve(SSH, pattern)))
    .flatMap((path) => {
      const [at, included] = [realPath(path), readSmallFile(path)];
      return at === undefined || included === undefined ? [] : [[at, included], ...sshIncludes(included, depth + 1)];
    });
}

/** For a path with at most one `*`, in its last name. */
function matching(pattern: string): string[] {
  const [start = '', end] = basename(pattern).split('*');
  if (end === undefined) return [pattern];
  const names = realPath(dirname(pattern)) === undefined ? [] : readdirSync(dirname(pattern));
  return names
    .filter((name) => name.startsWith(start) && name.endsWith(end))
    .map((name) => join(dirname(pattern), name));
}
