import { type Command, Option } from 'commander';
import { define, OPTIONAL_WORKSPACE, selectionOf, takeSelection } from './define.js';

export function defineReviewing(program: Command): void {
  program.commandsGroup('Review:');

  takeSelection(define(program, 'diff', 'show what a workspace changed', 'sluice diff', 'sluice diff fix -p -- src'))
    .addOption(new Option('-p, --patch', 'print a patch that git apply takes').conflicts(['stat', 'json']))
    .addOption(new Option('--stat', 'count the changed lines of each file').conflicts('json'))
    .option('--json', 'print a JSON array')
    .action(async (_workspace, _paths, options, command) =>
      (await import('../commands/diff.js')).diff(selectionOf(command), options),
    );

  takeSelection(
    define(program, 'apply', 'write changes to the project', 'sluice apply fix', 'sluice apply fix -- src/a.ts'),
  )
    .option('-y, --yes', "don't ask")
    .option('--dry-run', 'check and list what would be applied, and write nothing')
    .option('--trust', 'also apply git hooks and git configuration that can run programs')
    .addOption(new Option('--abort', 'only undo an apply that was interrupted').conflicts(['dryRun', 'trust']))
    .action(async (_workspace, _paths, options, command) =>
      (await import('../commands/apply.js')).apply(selectionOf(command), options),
    );

  takeSelection(define(program, 'discard', 'drop changes from a workspace', 'sluice discard fix -- package-lock.json'))
    .option('-y, --yes', "don't ask")
    .action(async (_workspace, _paths, options, command) =>
      (await import('../commands/discard.js')).discard(selectionOf(command), options),
    );

  define(program, 'log', 'show what happened to files, oldest first', 'sluice log fix --op delete --path src')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--json', 'print one JSON object a line')
    .option('--path <path>', 'only events at or below this path')
    .option('--op <op>', 'only this operation, such as open, create, write, rename or delete')
    .option('--denied', 'only what was refused')
    .action(async (workspace, options) => (await import('../commands/log.js')).log(workspace, options));
}
