import { resolve } from 'node:path';
import { records, tryGit } from '../../platform/git.js';

/** With this GIT_DIR git looks for no repository, so nothing in the project steers it. */
const NO_REPOSITORY = { cwd: '/', env: { GIT_DIR: '/dev/null' } };

export interface ConfigEntry {
  /** As git prints it: section and name in lower case, a subsection as written. */
  readonly key: string;
  readonly value: string;
}

/** The entries of a config file, without its includes. Nothing if git is missing or can't parse it. */
export function parseConfig(text: Uint8Array): Promise<ConfigEntry[] | undefined> {
  return listConfig(['--file', '-', '--no-includes'], text);
}

/** What the person's and the system's config files say. */
export async function userConfig(): Promise<ConfigEntry[]> {
  return (await listConfig(['--includes'])) ?? [];
}

/** The person's and the system's config files, without those that they include. */
export async function userConfigFiles(): Promise<string[]> {
  const records = (await listRecords(['--no-includes', '--show-origin'])) ?? [];
  const origins = records.filter((record, position) => position % 2 === 0 && record.startsWith('file:'));
  return [...new Set(origins)].map((origin) => resolve('/', origin.slice('file:'.length)));
}

async function listRecords(source: string[], input?: Uint8Array): Promise<string[] | undefined> {
  const output = await tryGit(['config', ...source, '--list', '-z'], { ...NO_REPOSITORY, input });
  return output && records(output);
}

/** A setting's value as git takes it for a path: with `~`, `~user` and `%(prefix)` expanded. */
export async function expandPath(value: string): Promise<string> {
  // An optional path that is missing counts all the same, since the apply may be what makes it.
  const path = value.replace(/^:\(optional\)/, '');
  if (!/^(~|%\(prefix\)\/)/.test(path)) return path;
  const output = await tryGit(['-c', `sluice.path=${path}`, 'config', '--path', '-z', 'sluice.path'], NO_REPOSITORY);
  return (output && records(output)[0]) ?? path;
}

async function listConfig(source: string[], input?: Uint8Array): Promise<ConfigEntry[] | undefined> {
  return (await listRecords(source, input))?.map(toEntry);
}

function toEntry(record: string): ConfigEntry {
  const split = record.indexOf('\n');
  return split < 0 ? { key: record, value: 'true' } : { key: record.slice(0, split), value: record.slice(split + 1) };
}

/** The entries that are new, or that now have the last word on their key. */
export function changedEntries(before: readonly ConfigEntry[], after: readonly ConfigEntry[]): ConfigEntry[] {
  const lastValues = (entries: readonly ConfigEntry[]) => new Map(entries.map(({ key, value }) => [key, value]));
  const [oldLast, newLast] = [lastValues(before), lastValues(after)];
  const known = new Set(before.map(({ key, value }) => `${key}\n${value}`));
  return after.filter(
    ({ key, value }) => !known.has(`${key}\n${value}`) || (newLast.get(key) === value && oldLast.get(key) !== value),
  );
}

const HARMLESS_KEYS: readonly RegExp[] = [
  /^core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)$/,
  /^core\.(autocrlf|eol|safecrlf|quotepath|sparsecheckout|sparsecheckoutcone)$/,
  /^extensions\.(objectformat|relativeworktrees|worktreeconfig)$/,
  /^(user|author|committer)\.(name|email)$/,
  /^branch\..+\.(merge|rebase|description)$/s,
  /^remote\..+\.(fetch|push|mirror|prune|tagopt)$/s,
  /^submodule\.(.+\.)?active$/s,
  /^(init\.defaultbranch|pull\.(rebase|ff)|push\.(default|autosetupremote)|fetch\.prune|gc\.auto|index\.sparse)$/,
  /^(advice|color)\./,
];
/** A remote's name stands for a URL when no such remote exists. */
const URL_KEYS = /^(remote\..+\.(url|pushurl)|submodule\..+\.url|branch\..+\.(remote|pushremote))$/s;
/** Switches that start a program only when on. */
const SWITCHES = /^((commit|tag)\.gpgsign|core\.fsmonitor)$/;

/** Whether an entry is known to start no program. Whatever is not listed is not trusted. */
export function isHarmless({ key, value }: ConfigEntry): boolean {
  if (URL_KEYS.test(key)) return isOrdinaryUrl(value);
  // With a path after it, git would keep its refs, and write them, anywhere on the disk.
  if (key === 'extensions.refstorage') return value === 'files' || value === 'reftable';
  if (SWITCHES.test(key)) return value === 'false';
  // Git fetches from a promisor unasked, and its name too can stand for a URL.
  if (/^remote\.[\w.-]+\.(promisor|partialclonefilter)$/.test(key)) return true;
  return HARMLESS_KEYS.some((pattern) => pattern.test(key));
}

// `name::` and unknown schemes start a helper program, and a leading dash would be an option to ssh.
function isOrdinaryUrl(url: string): boolean {
  const address = url.replace(/^(https?|ssh|git|file):\/\//, '');
  return !/^[\w+.-]*:(:|\/\/)|^([^/]*[@[])?(-|%2d)|\p{Cc}/iu.test(address);
}
