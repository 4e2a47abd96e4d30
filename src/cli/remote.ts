// A workspace that is named by its URL.
import { readFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { errorMessage, SluiceError } from '../base/errors.js';
import type { RemoteWorkspace } from '../client/workspace.js';
import type { Entry } from '../workspace/catalog/catalog.js';
import type { KeyOptions } from '../workspace/key.js';

export interface TokenOptions extends KeyOptions {
  readonly tokenFile?: string | undefined;
}

const TAKE_URLS = new Set(
  'inject extract fs log mount run ui approvals approve deny snapshot snapshots restore export rm'.split(' '),
);

export const isUrl = (reference: string | undefined): reference is `http${string}` =>
  /^https?:\/\//i.test(reference ?? '');

export function takeTokens(program: Command): void {
  for (const command of program.commands.filter((each) => TAKE_URLS.has(each.name()))) {
    const option = new Option('--token-file <file>', 'read the token from this file (default: $SLUICE_TOKEN)');
    command.addOption(option.helpGroup('With a URL as the workspace, http://HOST/v1/workspaces/ID:'));
  }
}

/** Also removes the token from the environment, so that no child inherits it. */
export function takeToken({ tokenFile }: TokenOptions): string {
  let token = process.env.SLUICE_TOKEN;
  delete process.env.SLUICE_TOKEN;
  const cure = 'Put the token in SLUICE_TOKEN, or in a file that --token-file names.';
  try {
    if (tokenFile !== undefined) token = readFileSync(tokenFile, 'utf8');
  } catch (error) {
    throw new SluiceError('bad-token', `The token could not be read: ${errorMessage(error)}`, cure);
  }
  if (token !== undefined && /^\s*[\x21-\x7e]+\s*$/.test(token)) return token.trim();
  throw new SluiceError('bad-token', token ? 'A token is one word, and this is not.' : 'A URL needs a token.', cure);
}

export async function connectTo(url: string, token: string): Promise<RemoteWorkspace> {
  return (await import('../client/workspace.js')).connect(url, { token });
}

/** The URL stands for the path, so a suggested command names the workspace by it. */
export const entryOf = ({ id, url }: RemoteWorkspace): Entry => ({ id, path: url });

/** The gateway refuses an agent's token at the first request. */
export async function connectAsOwner(url: string, options: TokenOptions): Promise<RemoteWorkspace> {
  refuseKeys(options);
  return connectTo(url, takeToken(options));
}

export function refuseKeys({ key, keyFile, cipher }: TokenOptions): void {
  refuseWithUrl({ '--key': key, '--key-file': keyFile, '--cipher': cipher }, 'The gateway has the key. Give a token.');
}

/** Refuses the first of these options that is set. */
export function refuseWithUrl(options: Record<string, unknown>, cure: string): void {
  const [given] = Object.entries(options).find(([, value]) => value !== undefined && value !== false) ?? [];
  if (given) throw new SluiceError('usage', `${given} can't be used with a URL.`, cure);
}
