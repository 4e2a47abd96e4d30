// A gateway's data is encrypted as a whole or not at all. The registry remembers which, and can recognise the key.
import { createHmac, randomBytes } from 'node:crypto';
import { SluiceError } from '../../../base/errors.js';
import type { Query, Sql } from './sql.js';

const verifierOf = (key: string, salt: string): string =>
  createHmac('sha256', Buffer.from(key, 'hex')).update(`sluice gateway ${salt}`).digest('hex');

export class StorageKey {
  constructor(private readonly sql: Sql) {}

  isSet(): Promise<boolean> {
    return this.sql.query('SELECT 1 FROM gateway_key').then((rows) => rows.length > 0);
  }

  /** Like `check`, but the first key that is given to a gateway without workspaces becomes its key for good. */
  adopt(key: string | undefined): Promise<void> {
    if (key === undefined) return this.check(key);
    return this.sql.transaction(async (query) => {
      const salt = randomBytes(16).toString('hex');
      await query(
        `INSERT INTO gateway_key SELECT $1, $2
          WHERE NOT EXISTS (SELECT 1 FROM gateway_key) AND NOT EXISTS (SELECT 1 FROM gateway_workspace)`,
        ...[salt, verifierOf(key, salt)],
      );
      await this.check(key, query);
    }, 'alone');
  }

  /** Rejects unless the data has this very key, or none is given and it has none. */
  async check(key: string | undefined, query: Query = this.sql.query): Promise<void> {
    const [known] = await query<{ salt: string; verifier: string }>('SELECT salt, verifier FROM gateway_key');
    if (key === undefined) {
      if (!known) return;
      throw new SluiceError(
        'needs-key',
        "The gateway's data is encrypted.",
        'Give its key, with --key-file or SLUICE_KEY.',
      );
    }
    if (!known)
      throw new SluiceError(
        'not-encrypted',
        "The gateway was given a key, but already has workspaces that aren't encrypted. They have not been changed.",
        'To encrypt, give a new --data directory, or delete those workspaces first.',
        'To serve them as they are, start without --key-file, SLUICE_KEY and AGENTFS_KEY.',
      );
    if (known.verifier === verifierOf(key, known.salt)) return;
    throw new SluiceError(
      'wrong-key',
      "The key does not open the gateway's data. It has not been changed.",
      'Give the key that the gateway was first started with.',
    );
  }
}
