// Git's settings, which can lie in several files and depend on the project.
import { isAbsolute, join } from 'node:path';
import { probe } from '../../platform/programs.js';
import { holdsSecret, whySecret, withoutUserInfo } from '../secrets/marks.js';
import { pathsOf } from './places.js';

type Setting = readonly [key: string, value: string];

/** Includes are resolved already. The host's helpers and proxy can't be reached, and the rest hold or name secrets. */
const DROPPED = /^(include|includeif|credential|sendemail)\.|^http\.(.*\.)?(extraheader|cookiefile|sslkey|proxy)$/i;
const NAMES_A_PATH =
  /^(core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir|http\.(.*\.)?sslcainfo)$/i;
const SIGNS = /^(commit|tag)\.gpgsign$/i;

export interface GitSettings {
  /** The person's own, as one file. */
  readonly file: { readonly at: string; readonly text: string } | undefined;
  readonly hadSecrets: boolean;
  /** What the settings name. */
  readonly paths: string[];
  /** ssh signs only if it finds the public half of its key. */
  readonly publicKeys: string[];
  /** The settings that were given as variables, and those that go over all others. */
  readonly env: Record<string, string>;
  readonly stopsSigning: boolean;
}

/** Unless the command has the kind of key that git signs with, its commits are left unsigned, since each would otherwise fail. */
export async function gitSettings(project: string, keys: { ssh: boolean; gpg: boolean }): Promise<GitSettings> {
  const { ok, output } = await probe('git', ['config', '--list', '--show-scope', '--null'], { cwd: project });
  const all = [...(ok ? output : '').matchAll(/(\w+)\0([^\n\0]*)(?:\n([^\0]*))?\0/g)].map(
    ([, scope, key = '', value = 'true']) => ({ scope, setting: [key, value] as Setting }),
  );
  const inScope = (wanted: string): Setting[] =>
    all.flatMap(({ scope, setting }) => (scope === wanted ? [setting] : []));
  const [personal, given] = [inScope('global'), inScope('command')];
  const effective = new Map(all.map(({ setting }) => setting));
  const canSign = effective.get('gpg.format') === 'ssh' ? keys.ssh : keys.gpg;
  const signing = [...effective].filter(([key]) => SIGNS.test(key));
  const stopped = signing.filter(([, value]) => !canSign && /^(true|yes|on|1)$/i.test(value));
  const overrides = [...safe(given), ...stopped.map(([key]): Setting => [key, 'false'])];
  const [at] = pathsOf('($GIT_CONFIG_GLOBAL|~/.gitconfig)');
  return {
    file: at && personal.length > 0 ? { at, text: safe(personal).map(format).join('') } : undefined,
    hadSecrets: personal.some(isSecret),
    // The project's own settings are not asked, since an agent may have written them.
    paths: personal.flatMap(([key, value]) =>
      NAMES_A_PATH.test(key) && (isAbsolute(value) || value.startsWith('~/')) ? pathsOf(join(value)) : [],
    ),
    publicKeys: personal.flatMap(([key, value]) =>
      canSign && key === 'user.signingkey' && /^[~/]/.test(value) ? pathsOf(value.replace(/(\.pub)?$/, '.pub')) : [],
    ),
    env: Object.fromEntries([
      ...overrides.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
      ...(overrides.length > 0 ? [['GIT_CONFIG_COUNT', `${overrides.length}`]] : []),
    ]),
    stopsSigning: stopped.length > 0,
  };
}

function isSecret([key, value]: Setting): boolean {
  if (holdsSecret(key) || /\.extraheader$/i.test(key)) return true;
  // An alias may have any name.
  return whySecret(key.startsWith('alias.') ? '' : key.slice(key.lastIndexOf('.') + 1), value) !== undefined;
}

const safe = (settings: readonly Setting[]): Setting[] =>
  settings
    .map(([key, value]): Setting => [withoutUserInfo(key), withoutUserInfo(value)])
    .filter((setting) => !DROPPED.test(setting[0]) && !isSecret(setting));

function format([key, value]: Setting): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  const [, section, subsection, name] = /^([^.]*)(?:\.(.*))?\.([^.]*)$/s.exec(key) ?? [];
  return `[${section}${subsection === undefined ? '' : ` ${quoted(subsection)}`}]\n\t${name} = ${quoted(value)}\n`;
}
