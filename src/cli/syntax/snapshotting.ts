import type { Command } from 'commander';
import { fork } from '../commands/manage/fork.js';
import { exportWorkspace } from '../commands/review/export.js';
import { restore, undo } from '../commands/review/restore.js';
import { snapshot, snapshots } from '../commands/review/snapshots.js';
import { define, OPTIONAL_WORKSPACE, repeated, WORKSPACE } from './define.js';

export function defineSnapshotting(program: Command): void {
  program.commandsGroup('Snapshots and copies:');

  define(
    program,
    'undo',
    "take back a workspace's latest prompt, run, tool call or restore",
    'sluice undo',
    'sluice undo fix --run',
  )
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--run', 'take back the whole run, with all of its prompts')
    .action(undo);

  define(program, 'snapshot', "keep a workspace's files and keys as they are now", 'sluice snapshot fix tests-pass')
    .argument('<workspace>', WORKSPACE)
    .argument('[name]', 'a name to use beside its number')
    .action(snapshot);

  define(program, 'snapshots', 'list or remove snapshots', 'sluice snapshots fix', 'sluice snapshots fix --prune')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--json', 'print a JSON array')
    .option('--delete <snapshot>', 'remove this one (repeatable)', repeated)
    .option('--prune', 'remove all automatic ones, which undo needs')
    .action(snapshots);

  define(program, 'restore', 'put a workspace back as it was at a snapshot', 'sluice restore fix tests-pass')
    .argument('<workspace>', WORKSPACE)
    .argument('<snapshot>', 'its name or number')
    .action(restore);

  define(program, 'fork', 'copy a workspace into an independent one', 'sluice fork fix other-way --at tests-pass')
    .argument('<workspace>', WORKSPACE)
    .argument('<new-id>', 'letters, digits, - and _')
    .option('--at <snapshot>', 'as it was at this snapshot, or before a prompt: prompt-3')
    .action(fork);

  define(
    program,
    'export',
    'write all that a workspace shows to a new directory or tar',
    'sluice export fix ../fixed',
    'sluice export fix fixed.tar.gz --at tests-pass',
    'sluice export fix - | tar -t',
  )
    .argument('<workspace>', WORKSPACE)
    .argument('<dest>', 'a new directory, a .tar, .tar.gz or .tgz file, or - for a tar on standard output')
    .option('--at <snapshot>', 'as it was at this snapshot')
    .option('--partial', 'export files that are marked as damaged too')
    .action(exportWorkspace);
}
