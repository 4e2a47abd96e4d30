import { type Command, InvalidArgumentError } from 'commander';
import { serveNfs } from '../commands/serve/nfs.js';
import { define, numericId, OPTIONAL_WORKSPACE, WORKSPACE } from './define.js';
import { defineGateway } from './gateway.js';

const MAX_PORT = 65_535;
const NFS_PORT = 11_111;
const MCP_SUMMARY = "give an MCP client tools for a workspace's files and keys";

export function defineServing(program: Command): void {
  program.commandsGroup('Serve:');

  define(program, 'ui', 'review workspaces in a page on this machine', 'sluice ui', 'sluice ui fix --port 8930')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--port <port>', 'the port on 127.0.0.1 (default: a free one)', portNumber)
    .action(async (workspace, options) => (await import('../commands/review/ui.js')).ui(workspace, options));

  const serve = define(program, 'serve', 'serve a workspace over a protocol', 'sluice serve mcp notes');
  const mcp = define(
    serve,
    'mcp',
    MCP_SUMMARY,
    'sluice serve mcp notes',
    'sluice serve mcp notes --port 8931 --tools read_file,grep',
  );
  takeMcp(mcp);
  takeMcp(define(program, 'mcp-server', 'the same as serve mcp', 'sluice mcp-server notes'));
  const nfs = define(
    serve,
    'nfs',
    'serve a workspace over NFSv3, to a virtual machine or a Mac',
    'sluice serve nfs fix',
    'sluice serve nfs fix --bind 172.16.0.1 --allow-client 172.16.0.2',
  );
  takeNfs(nfs);
  takeNfs(define(program, 'nfs', 'the same as serve nfs', 'sluice nfs fix'));
  defineGateway(program, serve, portNumber);
  define(serve, 'python', "serve the Python package's AgentFS, which starts this itself", 'sluice serve python').action(
    async () => (await import('../commands/serve/python.js')).servePython(),
  );
}

function takeMcp(command: Command): void {
  command
    .argument('<workspace>', WORKSPACE)
    .option('--tools <names>', 'offer only these tools, separated by commas', nameList)
    .option('--agent <name>', 'who the log says did it')
    .option('--policy <file>', 'rules and quotas; the workspace keeps them')
    .option('--snapshots', 'take a snapshot before each changing call, for sluice undo')
    .option('--http', 'serve HTTP on 127.0.0.1 with a token, instead of standard input and output')
    .option('--port <port>', 'the port, which implies --http (default: a free one)', portNumber)
    .action(async (workspace, options) => (await import('../commands/serve/mcp.js')).serveMcp(workspace, options));
}

function takeNfs(command: Command): void {
  command
    .argument('<workspace>', WORKSPACE)
    .option('--bind <address>', 'the IP address to listen on', '127.0.0.1')
    .option('--port <port>', 'the port for both NFS and MOUNT; 0 picks a free one', portNumber, NFS_PORT)
    .option('--allow-client <addresses>', 'IP addresses or ranges that may connect; needed beyond loopback', nameList)
    .option('--agent <name>', 'who the log says did it')
    .option('--policy <file>', 'rules and quotas; the workspace keeps them')
    .option('--uid <uid>', 'show this user as the owner of every file', numericId)
    .option('--gid <gid>', 'show this group for every file', numericId)
    .action(serveNfs);
}

function nameList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((name) => name.trim())];
}

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > MAX_PORT)
    throw new InvalidArgumentError(`Give a number up to ${MAX_PORT}.`);
  return Number(text);
}
