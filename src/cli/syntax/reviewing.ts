import { type Command, Option } from 'commander';
import { log } from '../commands/inspect/log.js';
import { apply } from '../commands/review/apply.js';
import { diff } from '../commands/review/diff.js';
import { discard } from '../commands/review/discard.js';
import { update } from '../commands/review/update.js';
import { define, OPTIONAL_WORKSPACE, selectionOf, takeSelection } from './define.js';

const LOG_FILTERS = ['path', 'op', 'denied', 'agent', 'run', 'since', 'priority', 'follow'];
const APPLYING = ['trust', 'interactive', 'conflicts', 'ignored', 'branch', 'digest'];

const conflictsOption = (): Option =>
  new Option('--conflicts <how>', "settle conflicts; ours is your side in the project, theirs the workspace's").choices(
    ['markers', 'ours', 'theirs'],
  );

export function defineReviewing(program: Command): void {
  program.commandsGroup('Review:');

  takeSelection(define(program, 'diff', 'show what a workspace changed', 'sluice diff', 'sluice diff fix -p -- src'))
    .addOption(new Option('-p, --patch', 'print a patch that git apply takes').conflicts(['stat', 'json']))
    .addOption(new Option('--stat', 'count the changed lines of each file').conflicts('json'))
    .option('--json', 'print a JSON array')
    .option('--ignored', 'also show what git ignores')
    .option('--from <snapshot>', 'compare with this snapshot, instead of the project')
    .option('--to <snapshot>', 'show the workspace as it was at this snapshot')
    .action((_workspace, _paths, options, command) => diff(selectionOf(command), options));

  takeSelection(
    define(program, 'apply', 'write changes to the project', 'sluice apply fix', 'sluice apply fix -- src/a.ts'),
  )
    .option('-y, --yes', "don't ask")
    .option('--dry-run', 'check and list what would be applied, and write nothing')
    .option('--trust', 'also apply hooks and settings from which git, an editor or an agent runs programs')
    .option('--ignored', 'also apply what git ignores')
    .addOption(
      new Option('--branch <name>', 'put the work on this new branch, and leave your checkout alone').conflicts([
        'interactive',
        'conflicts',
      ]),
    )
    .addOption(
      new Option('--digest <digest>', 'apply only if the plan is still the one that --dry-run gave this for').conflicts(
        'interactive',
      ),
    )
    .addOption(new Option('-i, --interactive', 'choose by file and by hunk').conflicts('yes'))
    .addOption(conflictsOption())
    .addOption(new Option('--undo', 'take the last apply back').conflicts(APPLYING))
    .addOption(
      new Option('--abort', 'only undo an apply that was interrupted').conflicts([...APPLYING, 'dryRun', 'undo']),
    )
    .action((_workspace, _paths, options, command) => apply(selectionOf(command), options));

  define(program, 'update', "merge the project's newer state into a workspace", 'sluice update fix')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .addOption(conflictsOption())
    .action(update);

  takeSelection(define(program, 'discard', 'drop changes from a workspace', 'sluice discard fix -- package-lock.json'))
    .option('-y, --yes', "don't ask")
    .option('-f, --force', "even a channel's output that was never extracted")
    .action((_workspace, _paths, options, command) => discard(selectionOf(command), options));

  define(program, 'log', 'show what happened to files, oldest first', 'sluice log fix --op delete --path src')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--json', 'print one JSON object a line')
    .option('--path <path>', 'only events at or below this path')
    .option('--op <op>', 'only this operation, such as open, create, write, rename or delete')
    .option('--denied', 'only what was refused, by a rule or a quota')
    .option('--agent <name>', "only this agent's events")
    .option('--run <id>', "only this run's events")
    .option('--since <time>', 'only from a time on, such as 2025-03-01T14:05, or 10m for ten minutes ago')
    .addOption(new Option('--priority <priority>', 'only events that want your attention').choices(['high']))
    .option('-f, --follow', 'go on printing events as they happen')
    .addOption(
      new Option('--summary', 'sum it up on one screen: prompts, commands, files, hosts and refusals').conflicts([
        'follow',
        'verify',
      ]),
    )
    .addOption(new Option('--verify', "check the whole log's hash chain instead").conflicts(LOG_FILTERS))
    .action(log);
}
