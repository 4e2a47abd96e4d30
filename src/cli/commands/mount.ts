import { fork } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { SluiceError } from '../../vfs/errors.js';
import { findWorkspace } from '../../workspace/catalog.js';
import { sluiceHome } from '../../workspace/home.js';
import type { MountReport } from '../mount-server.js';
import { keyFor } from '../open.js';
import type { MountRequest } from '../serve-mount.js';
import { shellWord } from '../terminal/escape.js';
import { notice } from '../terminal/output.js';

type Options = MountRequest['options'] & { foreground?: boolean };

export async function mount(reference: string, where: string, chosen: Options): Promise<void> {
  const { foreground, agent, allowOther, allowRoot, autoUnmount, uid, gid } = chosen;
  const options = { agent, allowOther, allowRoot, autoUnmount, uid, gid };
  const request: MountRequest = { entry: findWorkspace(reference), directory: resolve(where), options };
  const announce = (ending: string) => notice(`Mounted ${request.entry.id} on ${request.directory}`, [ending]);
  if (foreground) {
    const { serveMount } = await import('../serve-mount.js');
    return serveMount(request, () => announce('Press Ctrl-C to unmount.'));
  }
  await startServer(request);
  announce(`When you are done: sluice unmount ${shellWord(request.directory)}`);
}

async function startServer(request: MountRequest): Promise<void> {
  const key = keyFor(request.entry.path);
  const home = resolve(sluiceHome());
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const logPath = join(home, 'mount.log');
  const log = openSync(logPath, 'a', 0o600);
  const server = fork(new URL('../mount-server.js', import.meta.url), [JSON.stringify(request)], {
    cwd: '/',
    env: { ...process.env, SLUICE_HOME: home },
    detached: true,
    stdio: ['ignore', 'ignore', log, 'ipc'],
  });
  closeSync(log);

  const { failure } = await new Promise<MountReport>((heard, failed) => {
    const ended = new SluiceError('mount-failed', 'The server ended before the mount was ready.', `See ${logPath}`);
    // Not an argument or a variable, which others can read.
    server.send(key, () => {});
    server.once('message', heard);
    server.once('error', failed);
    server.once('disconnect', () => failed(ended));
  });
  if (server.connected) server.disconnect();
  server.unref();
  if (failure) throw new SluiceError(failure.code, failure.message, ...failure.cures);
}
