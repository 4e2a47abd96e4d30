import { readFileSync } from 'node:fs';
import { errorMessage, SluiceError } from '../base/errors.js';
import { checkEncryption, type Encryption } from '../storage/sqlite/cipher.js';

export interface KeyOptions {
  /** Encrypts a new workspace, or opens an encrypted one: 64 or 32 hex digits. */
  readonly key?: string | undefined;
  /** A file that holds the key. No agent can read it. */
  readonly keyFile?: string | undefined;
  /** For a new workspace. `aegis256` by default, or `aegis128l` for a short key. */
  readonly cipher?: string | undefined;
}

/** The command reads a key from these, so no sandbox may inherit them. */
export const KEY_VARIABLES: readonly string[] = ['SLUICE_KEY', 'AGENTFS_KEY'];

export function readKey({ key, keyFile, cipher }: KeyOptions): Encryption | undefined {
  if (key !== undefined && keyFile !== undefined)
    throw new SluiceError('usage', 'Both a key and a key file were given.', 'Give one.');
  const written = keyFile === undefined ? key : readKeyFile(keyFile);
  if (written !== undefined) return checkEncryption(written, cipher);
  if (cipher === undefined) return undefined;
  throw new SluiceError('usage', 'A cipher was given without a key.', 'Make one: openssl rand -hex 32');
}

function readKeyFile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new SluiceError('bad-key', `The key file can't be read (${errorMessage(error)}).`, 'Check its path.');
  }
}
