// What `sslmode` and its companions mean to psql. The `pg` library gives them other meanings.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import pg from 'pg';
import { errorCode, SluiceError } from '../../base/errors.js';

const MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
const OWN_PARAMETERS = /^(sslmode|sslrootcert|sslcert|sslkey|uselibpqcompat)=/;
const SYSTEM_ROOTS = 'system';

export type Route = Pick<pg.ClientConfig, 'connectionString' | 'ssl'>;

/** The ways to connect that the URL and the environment allow, in the order in which to try them. */
export function routesTo(url: string, env: NodeJS.ProcessEnv): Route[] {
  // Not `new URL`, which refuses the URL of a socket, since that has no host.
  const [address, query = ''] = url.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  const setting = (name: string): string | undefined =>
    parameters.getAll(name).at(-1) || env[`PG${name.toUpperCase()}`] || undefined;
  const others = query.split('&').filter((pair) => !OWN_PARAMETERS.test(pair));
  const connectionString = `${address}?${others.join('&')}`;

  const trustsSystem = setting('sslrootcert') === SYSTEM_ROOTS;
  const mode = setting('sslmode') ?? (trustsSystem ? 'verify-full' : 'prefer');
  if (!MODES.includes(mode))
    throw new SluiceError('usage', `PostgreSQL has no sslmode ${mode}.`, `Choose from: ${MODES.join(', ')}`);
  const { host } = new pg.Client({ connectionString, ssl: true });
  const plain = { connectionString, ssl: false };
  if (mode === 'disable' || host.startsWith('/')) return [plain];

  const ca = trustsSystem ? undefined : readPem(setting('sslrootcert'), 'root.crt');
  if (mode !== 'verify-full' && (trustsSystem || (mode === 'verify-ca' && !ca)))
    throw new SluiceError(
      'usage',
      `sslmode=${mode} can't check the server against public authorities, since they certify anybody's server.`,
      "Give your own authority's certificate as sslrootcert=FILE, or use sslmode=verify-full.",
    );
  const cert = readPem(setting('sslcert'), 'postgresql.crt');
  const ssl: ConnectionOptions = {
    ca,
    cert,
    key: cert && readPem(setting('sslkey'), 'postgresql.key'),
    rejectUnauthorized: mode === 'verify-full' || ca !== undefined,
    // `pg` doesn't tell Node a host that is an address, and Node would then check for "localhost".
    checkServerIdentity: (_name, shown) => (mode === 'verify-full' ? checkServerIdentity(host, shown) : undefined),
  };
  const encrypted = { connectionString, ssl };
  if (mode === 'allow') return [plain, encrypted];
  return mode === 'prefer' ? [encrypted, plain] : [encrypted];
}

/** Whether the server was reached, and might take the connection with encryption or without. */
export const isAboutTls = (message: string): boolean => /SSL|TLS|pg_hba|certificate/.test(message);

function readPem(given: string | undefined, usualName: string): string | undefined {
  const path = given ?? join(homedir(), '.postgresql', usualName);
  if (given === undefined && !existsSync(path)) return undefined;
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    const cure = 'Check sslrootcert, sslcert and sslkey in the --store URL.';
    throw new SluiceError('usage', `${path} can't be read (${errorCode(error)}).`, cure);
  }
}
