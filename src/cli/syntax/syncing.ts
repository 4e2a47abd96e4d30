import { Argument, type Command } from 'commander';
import { define, WORKSPACE } from './define.js';

export function defineSyncing(program: Command): void {
  define(
    program,
    'sync',
    'keep a workspace in step with a Turso database (token: $TURSO_DB_AUTH_TOKEN)',
    'sluice sync notes push --remote libsql://notes-me.turso.io',
    'sluice sync notes pull',
    'sluice sync notes pull --fork my-notes',
  )
    .argument('<workspace>', WORKSPACE)
    .addArgument(new Argument('<action>', 'what to do').choices(['push', 'pull', 'stats', 'checkpoint']))
    .option('--remote <url>', 'push, pull: sync with this database from now on')
    .option('--fork <new-id>', "pull: move this side's own work to a new workspace, and take the remote's")
    .option('--json', 'stats: print a JSON object')
    .action(async (workspace, action, options) =>
      (await import('../commands/manage/sync.js')).sync(workspace, action, options),
    );
}
