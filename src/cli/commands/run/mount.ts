import { fork } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { SluiceError } from '../../../base/errors.js';
import { deviceAt } from '../../../platform/mounts.js';
import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { sluiceHome } from '../../../workspace/catalog/home.js';
import type { MountReport } from '../../mount-server.js';
import { keyFor } from '../../open.js';
import { connectTo, isUrl, refuseWithUrl, type TokenOptions, takeToken } from '../../remote.js';
import { shellWord } from '../../terminal/escape.js';
import { notice } from '../../terminal/output.js';
import { type MountRequest, serveMount } from './serve-mount.js';

type Options = MountRequest['options'] & TokenOptions & { foreground?: boolean };

export async function mount(reference: string, where: string, chosen: Options): Promise<void> {
  const { foreground, backend, agent, allowOther, allowRoot, autoUnmount, uid, gid } = chosen;
  const options = { backend, agent, allowOther, allowRoot, autoUnmount, uid, gid };
  const token = isUrl(reference) ? takeToken(chosen) : undefined;
  if (token) refuseWithUrl({ '--agent': agent }, 'The token says who the agent is.');
  if (token) refuseWithUrl({ '--backend nfs': backend === 'nfs' }, "A gateway's workspace mounts with FUSE, on Linux.");
  const entry = token ? { id: (await connectTo(reference, token)).id, path: reference } : findWorkspace(reference);
  const request: MountRequest = { entry, directory: resolve(where), options };
  const announce = async (ending: string) =>
    notice(`Mounted ${entry.id} on ${request.directory}`, [...(token ? [] : await describeSharing(request)), ending]);
  if (foreground) {
    return serveMount(request, () => announce('Press Ctrl-C to unmount.'), token);
  }
  await startServer(request, token);
  await announce(`When you are done: sluice unmount ${shellWord(request.directory)}`);
}

async function describeSharing({ entry, directory, options = {} }: MountRequest): Promise<string[]> {
  const run = (await import('../../../mount/sharing.js')).runToShare(entry.path, options);
  if (!run) return [];
  const place = await realpath(directory).catch(() => directory);
  return deviceAt(place) === deviceAt(run.mountpoint)
    ? ['It shares the mount of the live run. When that ends, open your files there again.']
    : [`The live run's writes show there within a moment. To share its locks too, work in ${run.mountpoint}`];
}

async function startServer(request: MountRequest, token: string | undefined): Promise<void> {
  const secrets = token ? { token } : keyFor(request.entry.path);
  const home = resolve(sluiceHome());
  mkdirSync(home, { recursive: true, mode: 0o700 });
  const logPath = join(home, 'mount.log');
  const log = openSync(logPath, 'a', 0o600);
  const server = fork(new URL('../../mount-server.js', import.meta.url), [JSON.stringify(request)], {
    cwd: '/',
    env: { ...process.env, SLUICE_HOME: home },
    detached: true,
    stdio: ['ignore', 'ignore', log, 'ipc'],
  });
  closeSync(log);

  const { failure } = await new Promise<MountReport>((heard, failed) => {
    const ended = new SluiceError('mount-failed', 'The server ended before the mount was ready.', `See ${logPath}`);
    // Not an argument or a variable, which others can read.
    server.send(secrets, () => {});
    server.once('message', heard);
    server.once('error', failed);
    server.once('disconnect', () => failed(ended));
  });
  if (server.connected) server.disconnect();
  server.unref();
  if (failure) throw new SluiceError(failure.code, failure.message, ...failure.cures);
}
