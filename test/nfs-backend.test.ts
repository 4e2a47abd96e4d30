// The very options of `--backend nfs`, given to Linux's own client in a guest. Only the server's address differs.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startGuest } from '../scripts/linux-guest.js';
import { freePort } from '../scripts/minio.js';
import { mountCommand, unmountCommand } from '../src/host/nfs-client.js';
import { serveNfs } from '../src/sdk/nfs.js';
import { LocalWorkspace } from '../src/workspace/local.js';
import { temporaryDirectory } from './support/temporary.js';

test('Linux mounts a private export, needs no second MNT, and unmounts with or without the server', async () => {
  const port = await freePort();
  const guest = await startGuest([port]);
  onTestFinished(() => guest.stop());
  const local = await LocalWorkspace.open({ path: join(temporaryDirectory(), 'w.db') });
  let isOpen = true;
  const server = await serveNfs(local, { port, exportPath: '/sluice-1', admits: ({ isMount }) => !isMount || isOpen });
  onTestFinished(() => server.close().finally(() => local.close()));
  const mount = mountCommand(port, '/sluice-1', '/mnt').join(' ').replaceAll('127.0.0.1', '10.0.2.100');
  const listed = "grep ' /mnt ' /proc/mounts || echo unmounted";

  expect(await guest.run(`${mount}; ${listed}`)).toMatch(
    /^10\.0\.2\.100:\/sluice-1 \/mnt nfs rw,nosuid,nodev,.*acregmax=1,.*soft,.*local_lock=all/,
  );
  isOpen = false;
  const work = 'git init -q --template= /mnt/repo; echo text > /mnt/repo/a; git -C /mnt/repo add a';
  const ended = await guest.run(`${work}; ${unmountCommand('/mnt').join(' ')}; ${listed}; ${mount} 2>&1 || true`);
  expect(ended).toMatch(/^unmounted\n.*Permission denied/);

  isOpen = true;
  expect(await guest.run(`${mount}; git -C /mnt/repo cat-file -p :a`)).toBe('text');
  await server.close();
  expect(await guest.run(`${unmountCommand('/mnt', true).join(' ')}; ${listed}`)).toBe('unmounted');
});
