import { closeSync, openSync, readSync } from 'node:fs';
import { remedy, SluiceError } from '../../base/errors.js';
import { notAWorkspace } from './errors.js';

export interface Encryption {
  /** Lower-case hex. */
  readonly key: string;
  /** For a new file; an existing one has its own. */
  readonly cipher: string;
}

/** AgentFS's names. SQLite has no GCM, so those two stand for the nearest that it has. */
const CIPHERS: Record<string, { readonly digits: number; readonly scheme: string; readonly algorithm?: string }> = {
  aegis256: { digits: 64, scheme: 'aegis', algorithm: 'aegis-256' },
  aegis256x2: { digits: 64, scheme: 'aegis', algorithm: 'aegis-256x2' },
  aegis256x4: { digits: 64, scheme: 'aegis', algorithm: 'aegis-256x4' },
  aes256gcm: { digits: 64, scheme: 'sqlcipher' },
  aegis128l: { digits: 32, scheme: 'aegis', algorithm: 'aegis-128l' },
  aegis128x2: { digits: 32, scheme: 'aegis', algorithm: 'aegis-128x2' },
  aegis128x4: { digits: 32, scheme: 'aegis', algorithm: 'aegis-128x4' },
  aes128gcm: { digits: 32, scheme: 'aegis', algorithm: 'aegis-128l' },
};

const namesFor = (key: string): string[] => Object.keys(CIPHERS).filter((name) => CIPHERS[name]?.digits === key.length);

/** No message repeats the key. */
export function checkEncryption(writtenKey: string, writtenCipher: string | undefined): Encryption {
  const key = String(writtenKey).trim().toLowerCase().replace(/^0x/, '');
  const fitting = /^[0-9a-f]+$/.test(key) ? namesFor(key) : [];
  if (!fitting[0])
    throw new SluiceError('bad-key', 'A key must be 64 or 32 hex digits.', 'Make one: openssl rand -hex 32');
  const cipher = writtenCipher?.toLowerCase().replace(/[-_]/g, '') ?? fitting[0];
  if (fitting.includes(cipher)) return { key, cipher };
  const cause = Object.hasOwn(CIPHERS, cipher)
    ? `${cipher} takes a key of ${CIPHERS[cipher]?.digits} hex digits.`
    : `There is no cipher ${writtenCipher}.`;
  throw new SluiceError('bad-key', cause, `With this key, use one of: ${fitting.join(', ')}`);
}

/** The ways to unlock a file, the chosen cipher first. Nothing in the file says which one it has. */
export function unlockings({ key, cipher }: Encryption): string[] {
  return [...new Set([cipher, ...namesFor(key)])].map((name) => {
    const { scheme, algorithm } = CIPHERS[name] as (typeof CIPHERS)[string];
    // Never the `raw:` form: it takes 32 digits for a key and a salt, and the salt is stored in the clear.
    return `PRAGMA cipher = '${scheme}'; ${algorithm ? `PRAGMA algorithm = '${algorithm}';` : ''} PRAGMA key = "x'${key}'"`;
  });
}

/** Says why SQLite found no database. Only for a file that this process doesn't have open: a close would drop its locks. */
export function explainUnreadable(path: string, hasKey: boolean): SluiceError {
  const header = Buffer.alloc(24);
  const fd = openSync(path, 'r');
  readSync(fd, header);
  closeSync(fd);
  if (header.toString('latin1').startsWith('Turso')) {
    return new SluiceError(
      'turso-encryption',
      `${path} is in Turso's own encryption, which Sluice can't read. It has not been changed.`,
      remedy('Mount it with AgentFS and its key, and copy the files into a new encrypted workspace', 'copy-in'),
    );
  }
  if (hasKey && header.toString('latin1').startsWith('SQLite format 3')) {
    return new SluiceError(
      'not-encrypted',
      `${path} is not encrypted, but a key was given.`,
      'Leave out the key, and unset SLUICE_KEY and AGENTFS_KEY.',
    );
  }
  // These three bytes of SQLite's header stay in the clear.
  return header.toString('latin1', 21) === '@  ' ? locked(path, hasKey) : notAWorkspace(path);
}

export function locked(path: string, hasKey: boolean): SluiceError {
  return hasKey
    ? new SluiceError(
        'wrong-key',
        `The key does not open ${path}. It has not been changed.`,
        'Give the key that it was made with.',
      )
    : new SluiceError('needs-key', `${path} is encrypted.`, 'Give its key, with --key-file, --key or SLUICE_KEY.');
}
