import { isIP } from 'node:net';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { TENANT_NAME } from '../../server/gateway/tenants/tenants.js';
import { define, positiveInteger } from './define.js';

const LOG_LEVELS = ['silent', 'error', 'info'];
const commands = () => import('../commands/serve/token.js');

function subcommand(parent: Command, name: string, summary: string, ...examples: [string, ...string[]]): Command {
  const store = new Option('--store <url>', 'a PostgreSQL URL, to use in place of SQLite files').env('SLUICE_STORE');
  return define(parent, name, summary, ...examples)
    .option('--data <dir>', "the gateway's directory (default: $SLUICE_HOME/gateway)")
    .addOption(store);
}

function tenantName(text: string): string {
  if (!TENANT_NAME.test(text)) throw new InvalidArgumentError('Use up to 64 letters, digits, - or _.');
  return text;
}

function baseUrl(text: string): string {
  if (!/^https?:\/\/[^?#]+$/.test(text) || !URL.canParse(text))
    throw new InvalidArgumentError('Write it like https://files.example.com.');
  return text.replace(/\/+$/, '');
}

/** As browsers send it: in lower case, and without a path or a default port. */
function addOrigin(text: string, earlier: string[] = []): string[] {
  if (!/^https?:\/\/[^/?#*@]+\/?$/i.test(text) || !URL.canParse(text))
    throw new InvalidArgumentError('Name one origin, with no path or wildcard, like https://app.example.com.');
  return [...earlier, new URL(text).origin];
}

function addNetwork(text: string, earlier: string[] = []): string[] {
  const [, address = '', given] = /^([^/%]*)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const bits = isIP(address) === 6 ? 128 : 32;
  if (!isIP(address) || Number(given) > bits)
    throw new InvalidArgumentError('Give an address or a network, like 127.0.0.1 or 10.0.0.0/8.');
  return [...earlier, `${address}/${given ?? bits}`];
}

const countOrNone = (text: string): number | 'none' => (text === 'none' ? text : positiveInteger(text));

export function defineGateway(program: Command, serve: Command, portNumber: (text: string) => number): void {
  subcommand(
    serve,
    'http',
    "serve many tenants' workspaces over HTTP",
    'sluice serve http --data ./gateway',
    'sluice serve http --store postgres://sluice@db/sluice --blobs s3://files/sluice',
  )
    .option('--port <port>', 'the port; 0 takes a free one', portNumber, 8080)
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--blobs <url>', 's3://BUCKET/PREFIX or a directory, for large files (default: in --data)')
    .option('--public-url <url>', 'where clients reach it, if that is through a proxy', baseUrl)
    .option('--cors <origin>', 'let pages of this origin call it; can be repeated', addOrigin)
    .option('--webhook-network <cidr>', 'let webhooks reach this private network; can be repeated', addNetwork)
    .option('--large-file <size>', 'files past this size go around the gateway (default: 8MiB)')
    .option('--keep-expired <duration>', 'how long after its expiry a workspace is removed (default: 24h)')
    .option('--max-open <count>', 'how many workspaces to keep open (default: 256)', positiveInteger)
    .addOption(new Option('--log-level <level>', 'info logs every request').choices(LOG_LEVELS).default('info'))
    .action(async (options) => (await import('../commands/serve/http.js')).serveHttp(options));

  const token = define(program, 'token', "manage a gateway's tokens", 'sluice token create --tenant acme');
  subcommand(
    token,
    'create',
    "make a tenant's or an admin's token, and print it",
    'sluice token create --tenant acme --ttl 90d',
  )
    .option('--tenant <name>', 'whose it is; a new name makes a tenant', tenantName)
    .addOption(new Option('--admin', 'one that makes, limits and deletes tenants over HTTP').conflicts('tenant'))
    .option('--ttl <duration>', 'let it expire after this long')
    .action(async (options) => (await commands()).createToken(options));
  subcommand(token, 'list', "list the tenants' and the admins' tokens", 'sluice token list')
    .option('--tenant <name>', "only this tenant's", tenantName)
    .option('--json', 'print JSON')
    .action(async (options) => (await commands()).listTokens(options));
  subcommand(token, 'revoke', 'end a token at once', 'sluice token revoke 3fa85f6457174562')
    .argument('<id>', 'as token list shows it')
    .action(async (id, options) => (await commands()).revokeToken(id, options));

  const tenant = define(program, 'tenant', "manage a gateway's tenants", 'sluice tenant set acme --bytes 1TiB');
  subcommand(tenant, 'set', "set a tenant's limits; none lifts one", 'sluice tenant set acme --bytes 1TiB --rate none')
    .argument('<name>', 'the tenant', tenantName)
    .option('--bytes <size>', 'what its workspaces may reserve or store in all')
    .option('--workspaces <count>', 'how many it may have', countOrNone)
    .option('--rate <count>', 'requests a second, on each gateway', countOrNone)
    .action(async (name, options) => (await commands()).setTenant(name, options));
  subcommand(tenant, 'list', 'list the tenants with their limits', 'sluice tenant list')
    .option('--json', 'print JSON')
    .action(async (options) => (await commands()).listTenants(options));
}
