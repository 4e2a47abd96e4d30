import { listLive } from '../../../mount/registry.js';
import { idOf } from '../../../workspace/catalog/catalog.js';
import { shellWord } from '../../terminal/escape.js';
import { notice, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime } from '../../terminal/words.js';

export async function ps(options: { json?: boolean }): Promise<void> {
  const live = liveWithIds();
  if (options.json) return printJsonArray(live);
  if (live.length === 0) return notice('Nothing is running or mounted.');
  return printTable(
    ['ID', 'KIND', 'PID', 'STARTED', 'WHAT'],
    live.map(({ id, kind, pid, startedAt, command, mountpoint }) => [
      id,
      kind,
      String(pid),
      localTime(startedAt),
      command?.map(shellWord).join(' ') ?? mountpoint,
    ]),
  );
}

export async function listMounts(options: { json?: boolean }): Promise<void> {
  const mounts = liveWithIds().filter(({ kind }) => kind === 'mount' || kind === 'exec');
  if (options.json) return printJsonArray(mounts);
  if (mounts.length === 0) return notice('Nothing is mounted.');
  return printTable(
    ['ID', 'PID', 'MOUNTED ON'],
    mounts.map(({ id, pid, mountpoint }) => [id, String(pid), mountpoint]),
  );
}

function liveWithIds() {
  return listLive().map(({ directory: _internal, ...live }) => ({
    id: idOf(live.workspace),
    ...live,
    startedAt: new Date(live.startedAt).toISOString(),
  }));
}
