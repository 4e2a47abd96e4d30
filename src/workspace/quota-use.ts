import { isWithin } from '../base/paths.js';
import type { WorkspaceCore } from './core.js';

export interface QuotaUse {
  readonly prefix: string;
  readonly resource: 'bytes' | 'inodes' | 'openFiles' | 'toolCallBytes' | 'logEvents';
  readonly used: number;
  readonly limit: number;
}

/** Every limit of the policy. A file that is open several times counts once. */
export function readQuotaUse(core: WorkspaceCore): Promise<QuotaUse[]> {
  const { store, gate } = core;
  return core.read(async () => {
    const { policy } = await gate.accessConfig.refresh();
    const all: QuotaUse[] = [];
    const add = (prefix: string, resource: QuotaUse['resource'], used: number, limit: number | undefined): void => {
      if (limit !== undefined) all.push({ prefix, resource, used, limit });
    };
    const open = await openPaths(core);
    for (const { prefix, bytes, inodes, openFiles } of policy.quotas) {
      const used = await store.usage.used(prefix);
      add(prefix, 'bytes', used.bytes, bytes);
      add(prefix, 'inodes', used.inodes, inodes);
      add(prefix, 'openFiles', open.filter((path) => isWithin(path, prefix)).length, openFiles);
    }
    await store.audit.recount();
    add('/', 'openFiles', open.length, policy.openFiles);
    add('/', 'toolCallBytes', await store.toolCalls.agentBytes(), policy.toolCallBytes);
    add('/', 'logEvents', store.audit.count, policy.logEvents);
    return all;
  });
}

/** Only the process that has a project's file open knows its path, so here that counts for the root alone. */
async function openPaths({ store: { tree } }: WorkspaceCore): Promise<string[]> {
  const paths: string[] = [];
  // The other numbers are leases.
  for (const ino of (await tree.inodes.holds.held()).filter((number) => number > 0)) {
    const [path] = (await tree.inodes.find(ino)) ? await tree.paths(ino) : [];
    paths.push(path ?? (await tree.entries.orphanPath(ino)) ?? '/');
  }
  return paths;
}
