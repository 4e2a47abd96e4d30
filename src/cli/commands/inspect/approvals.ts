import { resolve } from 'node:path';
import { errorCode, SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { listLive } from '../../../mount/registry.js';
import { type Entry, idOf, listWorkspaces } from '../../../workspace/catalog/catalog.js';
import { withAnyWorkspace, withWorkspace } from '../../open.js';
import type { TokenOptions } from '../../remote.js';
import { printableName } from '../../terminal/escape.js';
import { notice, print, printJsonArray, printTable } from '../../terminal/output.js';

const ANSWERED = { approve: 'Approved', deny: 'Denied' };

export function approvals(reference: string | undefined, options: TokenOptions & { json?: boolean }): Promise<void> {
  return withAnyWorkspace(reference, options, async (workspace) => {
    const waiting = await workspace.approvals();
    if (options.json) return printJsonArray(waiting);
    if (waiting.length === 0) return notice(`Nothing in ${workspace.id} waits for an answer.`);
    return printTable(
      ['REQUEST', 'OP', 'PATH', 'BY', 'TIME LEFT', 'REASON'],
      waiting.map(({ id, op, path, agent, process, expiresAt, reason }) => [
        id,
        op,
        printableName(path),
        [process, agent].filter(Boolean).join(', '),
        `${Math.max(0, Math.round((expiresAt.getTime() - Date.now()) / 1000))} s`,
        reason ?? '-',
      ]),
    );
  });
}

export async function answer(
  verb: 'approve' | 'deny',
  id: string,
  options: TokenOptions & { workspace?: string; below?: string },
): Promise<void> {
  await withAnyWorkspace(options.workspace ?? (await findRequest(id)).path, options, async (workspace, entry) => {
    const request = (await workspace.approvals()).find((waiting) => waiting.id === id);
    const below = options.below && fromRoot('base' in workspace ? workspace.base : undefined, options.below);
    await workspace[verb](id, { below });
    const more = below === undefined ? '' : `, and the same below ${printableName(below)},`;
    await print(
      `${ANSWERED[verb]} ${request ? `${request.op} ${printableName(request.path)}` : id}${more} in ${entry.id}`,
    );
  });
}

/** Inside the project, a directory is named as for any other command. */
function fromRoot(base: string | undefined, directory: string): string {
  const full = resolve(directory);
  return base !== undefined && isWithin(full, base) ? full.slice(base.length) || '/' : directory;
}

async function findRequest(id: string): Promise<Entry> {
  for (const entry of candidates()) {
    const waiting = await withWorkspace(entry, (workspace) => workspace.approvals()).catch((error) => {
      // A workspace that can't be opened has no one waiting in it, and must not hide the one that has.
      if (errorCode(error) === undefined) throw error;
      return [];
    });
    if (waiting.some((request) => request.id === id)) return entry;
  }
  throw new SluiceError(
    'unknown-request',
    `No request ${id} is waiting. It may have been answered, or have run out of time.`,
    'List them: sluice approvals WS',
    'For a workspace that sluice ls does not show, add --workspace PATH or --workspace URL. For an encrypted one, give its key.',
  );
}

function* candidates(): Generator<Entry> {
  const live = new Set(listLive().map(({ workspace }) => workspace));
  for (const path of live) yield { id: idOf(path), path };
  yield* listWorkspaces().filter(({ path }) => !live.has(path));
}
