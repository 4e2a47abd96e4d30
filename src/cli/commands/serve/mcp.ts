import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { SluiceError } from '../../../base/errors.js';
import { listenOnLoopback } from '../../../server/mcp/loopback.js';
import { McpService } from '../../../server/mcp/service.js';
import { serveStdio } from '../../../server/mcp/stdio.js';
import { findWorkspace, markUsed } from '../../../workspace/catalog/catalog.js';
import { openWorkspace, withWorkspace } from '../../open.js';
import { interruption } from '../../signals.js';
import { notice, printLines } from '../../terminal/output.js';

/** RFC 6750's characters, and too many to guess. */
const TOKEN = /^[\w.~+/-]{16,}=*$/;

interface Options {
  tools?: string[];
  agent?: string;
  policy?: string;
  snapshots?: boolean;
  http?: boolean;
  port?: number;
}

export async function serveMcp(reference: string, options: Options): Promise<void> {
  const { tools, agent, policy, snapshots, http, port } = options;
  const entry = findWorkspace(reference, { unique: true });
  const token = http || port !== undefined ? chooseToken() : undefined;
  if (policy !== undefined) await (await openWorkspace({ path: entry.path, create: false, policy })).close();
  const stopped = once(interruption(), 'abort');
  return withWorkspace(entry, async (workspace) => {
    workspace.onNotice = notice;
    const service = new McpService(workspace, { tools, agent, snapshots });
    await workspace.leaseForServer();
    markUsed(entry.path);
    if (token === undefined) {
      return serveStdio(service, stopped, ({ message }) =>
        notice(`A message was passed over: ${message.slice(0, 200)}`),
      );
    }
    const listening = await listenOnLoopback(service, port ?? 0, token);
    try {
      await printLines(
        process.env.SLUICE_MCP_TOKEN ? [listening.url] : [listening.url, `Authorization: Bearer ${token}`],
      );
      notice(`Serving ${entry.id} over MCP. Press Ctrl-C to stop.`);
      await stopped;
    } finally {
      await listening.close();
    }
  });
}

/** Never an option, since every user of the machine can read a command line. */
function chooseToken(): string {
  const token = process.env.SLUICE_MCP_TOKEN || randomBytes(32).toString('base64url');
  if (TOKEN.test(token)) return token;
  throw new SluiceError(
    'usage',
    'SLUICE_MCP_TOKEN must have 16 or more letters, digits or -._~+/ characters.',
    'Make one: openssl rand -hex 32',
  );
}
