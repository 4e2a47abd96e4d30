// What marks a variable or a setting as a secret.
import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';

const SECRET_WORD =
  /^(\w*(token|secrets?|password|passwd|passphrase|credentials?)|(ssh|db)?pass|pwd|pw|(api|access|secret|private|license)?key|auth|authorization|bearer|pat|jwt|cookie|dsn|salt|identity)$/;
/** As the last word, these say that the value only leads to a secret, or describes one. */
const ABOUT_A_SECRET =
  /^(file|path|dir|sock|url|uri|endpoint|host|helper|providers?|store|command|cmd|var|name|user|username|type|method|mode|limit|ttl|timeout|ms|length|enabled)$/;
const ALWAYS = /webhook|connection_?string|^(bw|op)_session/i;
const NEVER = /^(PWD|GIT_CONFIG_KEY_\d+|env_key|always-auth)$/;
const SWITCH = /^(|0|1|true|false|yes|no|on|off|none)$/i;

/** A name and password, or on the web a lone name, which is how tokens are given. */
const USER_INFO = /(?<=:\/\/)[^\s/@:]*:[^\s/]*@|(?<=https?:\/\/)[^\s/@]+@/gi;
const TOKEN = new RegExp(
  [
    '-----BEGIN [A-Z ]*PRIVATE KEY',
    'AGE-SECRET-KEY-',
    // A name and password with no scheme before them, as for a proxy or MySQL.
    String.raw`(^|[\s=])[\w.-]+:[^\s/@]+@(tcp\(|unix\(|[\w.-]+:\d{2,5}\b)`,
    String.raw`([Aa][Pp][Ii]-?[Kk]ey|[Aa]uthorization|-[Tt]oken): *[^\s$]`,
    String.raw`(?<![\w/.-])(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|sk-|[sr]k_(live|test)_|npm_(?=[A-Za-z\d]{30})|pypi-|hf_|AIza|ya29\.|hvs\.|dop_v1_)[\w-]{16}`,
    String.raw`\b(AKIA|ASIA)[A-Z\d]{16}\b`,
    String.raw`\beyJ[\w-]{8,}\.eyJ`,
    String.raw`hooks\.slack\.com/services/|discord\.com/api/webhooks/|/t/[a-z]{2}-[\da-f-]{30}`,
    String.raw`\b([Bb]earer|[Bb]asic) [\w+/.=-]{12}`,
  ].join('|'),
);
/** As in a connection string, a query, or a list of options or headers. */
const ASSIGNED =
  /(password|passwd|[;&?]pwd|token|secret|api[_-]?key|authorization|accountkey|[&?]sig)["']?\s*=\s*["']?[^\s"'$&;]/i;

export function isSecretName(name: string): boolean {
  if (NEVER.test(name)) return false;
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .match(/[a-z]+/g);
  if (ALWAYS.test(name)) return true;
  return words !== null && !ABOUT_A_SECRET.test(words.at(-1) as string) && words.some((word) => SECRET_WORD.test(word));
}

export const withoutUserInfo = (text: string): string => text.replace(USER_INFO, '');

export const holdsSecret = (text: string): boolean =>
  withoutUserInfo(text) !== text || TOKEN.test(text) || ASSIGNED.test(text);

/** Why a value under this name is a secret. A switch is none, and neither is the path of one. */
export function whySecret(name: string, value: string): string | undefined {
  if (holdsSecret(value)) return 'its value holds a password or a token';
  if (!isSecretName(name) || SWITCH.test(value) || (isAbsolute(value) && existsSync(value))) return undefined;
  return 'its name marks a secret';
}
