import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { believesLocalUsers } from '../../../mount/nfs/peer.js';
import { findWorkspace, markUsed } from '../../../workspace/catalog/catalog.js';
import { openWorkspace, withWorkspace } from '../../open.js';
import { interruption } from '../../signals.js';
import { printFailure } from '../../terminal/failure.js';
import { notice, printLines } from '../../terminal/output.js';

interface Options {
  bind: string;
  port: number;
  allowClient?: string[];
  agent?: string;
  policy?: string;
  uid?: number;
  gid?: number;
}

export async function serveNfs(reference: string, options: Options): Promise<void> {
  const { port, allowClient: allow, agent, policy, uid, gid } = options;
  const bind = options.bind === 'localhost' ? '127.0.0.1' : options.bind;
  const entry = findWorkspace(reference, { unique: true });
  if (policy !== undefined) await (await openWorkspace({ path: entry.path, create: false, policy })).close();
  const stopped = once(interruption(), 'abort');
  const listeners = { onFault: printFailure, onNotice: (text: string) => notice(text) };
  return withWorkspace(entry, async (workspace) => {
    const otherUsers = uid === undefined ? [] : [uid];
    const server = await workspace.serveNfs({ bind, port, allow, agent, uid, gid, otherUsers, ...listeners });
    try {
      markUsed(entry.path);
      const host = isIPv6(bind) ? `[${bind}]` : bind;
      const flags = `vers=3,tcp,port=${server.port},mountport=${server.port},nolock`;
      await printLines([`nfs://${host}:${server.port}/`]);
      notice(`Serving ${entry.id} over NFS. Press Ctrl-C to stop.`);
      notice(`Mount it: mount -t nfs -o ${flags} ${bind === '0.0.0.0' || bind === '::' ? 'HOST' : host}:/ DIRECTORY`);
      if (believesLocalUsers(bind))
        notice("This system doesn't say whose a connection is, so another user's program can claim to be you.");
      await stopped;
    } finally {
      await server.close();
    }
  });
}
