import { type Command, Option } from 'commander';
import { ls } from '../commands/inspect/ls.js';
import { gc } from '../commands/manage/gc.js';
import { init } from '../commands/manage/init.js';
import { migrate } from '../commands/manage/migrate.js';
import { rebase } from '../commands/manage/rebase.js';
import { type RmOptions, rm } from '../commands/manage/rm.js';
import { define, FREEZE, OPTIONAL_WORKSPACE, takeAccessOptions, WORKSPACE } from './define.js';
import { backendOption } from './mounting.js';

export function defineManaging(program: Command): void {
  program.commandsGroup('Workspaces:');

  const command = define(
    program,
    'init',
    'make a workspace in ./.agentfs',
    'sluice init notes',
    'sluice init fix --base .',
    'sluice init job --channel --scope task --ttl 1h',
  )
    .argument('[id]', 'letters, digits, - and _ (default: agent-<timestamp>)')
    .option('--base <dir>', 'make it a copy-on-write view of this directory')
    .option('--freeze', FREEZE)
    .addOption(new Option('--channel', 'give it input/, output/, scratch/ and artifacts/').conflicts('base'));
  takeAccessOptions(command)
    .option('--sync-remote-url <url>', 'sync it with this Turso database, and pull what that holds')
    .option('--force', 'replace a workspace of the same id, losing what it holds')
    .option('-c, --command <command>', 'then run this shell command in a mount of it, as exec does')
    .addOption(backendOption())
    .action(init);

  define(program, 'ls', "list workspaces, this project's first", 'sluice ls --json')
    .option('--json', 'print a JSON array')
    .action(ls);

  define(
    program,
    'rm',
    'delete workspaces, with their logs and homes',
    'sluice rm fix',
    'sluice rm --applied',
    'sluice rm --older-than 7d --dry-run',
  )
    .argument('[workspace...]', WORKSPACE)
    .option('--applied', 'all, of any project, that have nothing left to apply')
    .option('--older-than <duration>', 'all, of any project, that were last used longer ago than this, such as 7d')
    .option('--dry-run', 'list what would be removed, and change nothing')
    .option('-f, --force', 'even if it has unapplied changes or unextracted output')
    .action((references: string[], options: RmOptions, command: Command) => {
      const hasFilter = options.applied === true || options.olderThan !== undefined;
      if (hasFilter && references.length > 0) command.error('give either workspaces, or --applied and --older-than');
      if (!hasFilter && references.length === 0) command.error('name a workspace, or give --applied or --older-than');
      return rm(references, options);
    });

  define(program, 'gc', 'remove expired workspaces and old automatic snapshots, and compact', 'sluice gc --dry-run')
    .option('-f, --force', 'even those with unapplied changes or unextracted output')
    .option('--dry-run', 'list what would be removed, and change nothing')
    .action(gc);

  define(
    program,
    'fsck',
    'check a workspace, and mend it',
    'sluice fsck fix',
    'sluice fsck job --tenant acme --data ./gateway',
  )
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--repair', 'mend what can be, and keep a copy of the file as it was')
    .option('--json', 'print a JSON object')
    .option('--tenant <name>', "check this tenant's workspace of a gateway")
    .option('--data <dir>', "the gateway's directory (default: $SLUICE_HOME/gateway)")
    .addOption(new Option('--store <url>', "the gateway's PostgreSQL URL").env('SLUICE_STORE'))
    .option('--blobs <url>', 'where the large files are: s3://BUCKET/PREFIX or a directory')
    .action(async (workspace, options) => (await import('../commands/manage/fsck.js')).fsck(workspace, options));

  define(program, 'migrate', 'bring a file of an older AgentFS up to date', 'sluice migrate notes --dry-run')
    .argument('<workspace>', WORKSPACE)
    .option('--dry-run', 'say what would be done, and change nothing')
    .action(migrate);

  define(program, 'rebase', 'point a workspace at a project that has moved', 'sluice rebase fix ~/code/new-name')
    .argument('<workspace>', WORKSPACE)
    .argument('<dir>', 'where the project is now')
    .action(rebase);
}
