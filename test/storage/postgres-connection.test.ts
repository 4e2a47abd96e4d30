import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { postgresProgram } from '../../scripts/system-packages.js';
import { Postgres } from '../../src/storage/postgres/postgres.js';
import { testGateway } from '../support/gateway.js';
import { startPostgres } from '../support/postgres.js';
import { temporaryDirectory } from '../support/temporary.js';

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
});
afterAll(() => server?.stop());
beforeEach(() => void vi.stubEnv('HOME', temporaryDirectory()));

test('a gateway works through PgBouncer in session mode, with its timeouts', async () => {
  const { directory, options } = server;
  writeFileSync(join(directory, 'users'), '"sluice" ""\n');
  writeFileSync(
    join(directory, 'pgbouncer.ini'),
    `[databases]\npostgres = host=${directory}\n[pgbouncer]\nunix_socket_dir = ${directory}\nlisten_port = 6432\n` +
      'pool_mode = session\nauth_type = trust\nauth_file = users\n',
  );
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const pooler = spawn('pgbouncer', ['pgbouncer.ini'], { ...options, env, stdio: 'ignore' });
  onTestFinished(() => void pooler.kill('SIGKILL'));
  await vi.waitUntil(() => existsSync(join(directory, '.s.PGSQL.6432')), 30_000);
  const running = await testGateway({ store: `${server.url}&port=6432` });
  const owner = await running.workspace();
  await owner.put('/files/scratch/f', 'pooled');
  expect((await owner.get('/files/scratch/f')).text).toBe('pooled');
  expect((await running.gateway.storage.postgres.query('SHOW statement_timeout')).rows).toEqual([
    { statement_timeout: '1min' },
  ]);
});

describe.each(['on', 'off'])('on a server with ssl=%s', (ssl) => {
  let port: number;
  beforeAll(async () => {
    const spare = createServer().listen(0, '127.0.0.1');
    await once(spare, 'listening');
    ({ port } = spare.address());
    await once(spare.close(), 'close');
    for (const name of ['own', 'other']) {
      const request = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost -keyout ${name}.key -out ${name}.crt`;
      execFileSync('openssl', request.split(' '), { ...server.options, stdio: 'ignore' });
    }
    await server.crash();
    const settings = ['listen_addresses=127.0.0.1', `port=${port}`, `ssl=${ssl}`];
    await server.start(
      [...settings, 'ssl_cert_file=../own.crt', 'ssl_key_file=../own.key'].flatMap((each) => ['-c', each]),
    );
  });

  test.each([
    ['127.0.0.1', ''],
    ['127.0.0.1', 'sslmode=disable'],
    ['127.0.0.1', 'sslmode=allow'],
    ['127.0.0.1', 'sslmode=prefer'],
    ['127.0.0.1', 'sslmode=require'],
    ['127.0.0.1', 'sslmode=require&sslrootcert=own.crt'],
    ['127.0.0.1', 'sslmode=require&sslrootcert=other.crt'],
    ['127.0.0.1', 'sslmode=verify-ca'],
    ['127.0.0.1', 'sslmode=verify-ca&sslrootcert=own.crt'],
    ['127.0.0.1', 'sslmode=verify-full&sslrootcert=own.crt'],
    ['localhost', 'sslmode=verify-full&sslrootcert=own.crt'],
    ['localhost', 'sslmode=verify-full'],
    ['localhost', 'sslmode=strict'],
  ])('%s?%s is encrypted, plain or refused as it is for psql', async (host, query) => {
    const url = `postgres://sluice@${host}:${port}/postgres?${query.replace('cert=', `cert=${server.directory}/`)}`;
    const question = 'SELECT ssl::text FROM pg_stat_ssl WHERE pid = pg_backend_pid()';
    const ours = await Postgres.connect(url).then(
      async (connected) => (await connected.query(question).finally(() => connected.close())).rows[0].ssl,
      () => '',
    );
    expect(ours).toBe(String(spawnSync(postgresProgram('psql'), ['-XAtc', question, url]).stdout).trim());
  });
});
