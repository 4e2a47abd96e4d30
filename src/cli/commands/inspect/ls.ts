import { existsSync } from 'node:fs';
import { listLive } from '../../../mount/registry.js';
import { explainUnreadable } from '../../../storage/sqlite/cipher.js';
import { lastUsed, listWorkspaces, projectOf, protectionOf, sizeOnDisk } from '../../../workspace/catalog/catalog.js';
import { notice, printJsonArray, printTable } from '../../terminal/output.js';
import { localTime, sizeOf } from '../../terminal/words.js';

/** `ls` has no workspace open, so it can safely read a header to tell an encrypted file from a non-database. */
const isEncrypted = (path: string): boolean =>
  protectionOf(path) === 'encrypted' && ['needs-key', 'turso-encryption'].includes(explainUnreadable(path, false).code);

export async function ls(options: { json?: boolean }): Promise<void> {
  const live = new Set(listLive().map(({ workspace }) => workspace));
  const workspaces = listWorkspaces().map(({ id, path }) => ({
    id,
    path,
    base: projectOf(path) ?? null,
    encrypted: isEncrypted(path),
    live: live.has(path),
    size: sizeOnDisk(path),
    usedAt: lastUsed(path).toISOString(),
  }));
  if (options.json) return printJsonArray(workspaces);
  if (workspaces.length === 0) return notice('There are no workspaces.', ['Start one: sluice run -- COMMAND']);
  return printTable(
    ['ID', 'LAST USED', 'SIZE', 'PROJECT'],
    workspaces.map(({ id, base, encrypted, live, size, usedAt }) => [
      encrypted ? `${id} (encrypted)` : id,
      live ? 'live now' : localTime(usedAt),
      sizeOf(size),
      base === null ? '-' : `${base}${existsSync(base) ? '' : ' (gone)'}`,
    ]),
  );
}
