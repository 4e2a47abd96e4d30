import { Argument, type Command, Option } from 'commander';
import { fs } from '../commands/inspect/fs.js';
import { sql } from '../commands/inspect/sql.js';
import { timeline } from '../commands/inspect/timeline.js';
import { define, OPTIONAL_WORKSPACE, positiveInteger, WORKSPACE } from './define.js';

export function defineInspecting(program: Command): void {
  program.commandsGroup('Files and records, without a mount:');

  define(
    program,
    'fs',
    "list, read or write a workspace's files",
    'sluice fs notes ls',
    'sluice fs notes write /todo.txt "buy milk"',
    'sluice fs notes write /backup.tar < backup.tar',
    'sluice fs notes cat /todo.txt',
  )
    .usage('[options] <workspace> ls [path] | cat <path> | write <path> [text]')
    .argument('<workspace>', WORKSPACE)
    .addArgument(new Argument('<action>', 'what to do').choices(['ls', 'cat', 'write']))
    .argument('[path]', "from the workspace's root")
    .argument('[text]', 'what to write (default: standard input)')
    .option('--json', 'list as a JSON array')
    .option('--at <snapshot>', 'list or read as it was at this snapshot')
    .action((workspace, action, path, text, options, command) => {
      if (action !== 'ls' && path === undefined) command.error("missing required argument 'path'");
      if (action !== 'write' && text !== undefined) command.error(`${action} takes one path`);
      if (action !== 'ls' && options.json) command.error('--json is only for ls');
      const { json, at, tokenFile } = options;
      if (action === 'write' && at !== undefined) command.error('--at is only for ls and cat');
      return fs(workspace, { action, path: path ?? '/', text, json, at, tokenFile });
    });

  define(program, 'timeline', 'list runs, prompts and tool calls, latest first', 'sluice timeline notes --status error')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--limit <number>', 'at most this many', positiveInteger, 100)
    .option('--filter <tool>', "only this tool's calls")
    .addOption(new Option('--status <status>', 'only calls in this state').choices(['pending', 'success', 'error']))
    .addOption(new Option('--format <format>', 'how to print them').choices(['table', 'json']).default('table'))
    .addOption(new Option('--json', 'the same as --format json').implies({ format: 'json' }))
    .action(timeline);

  define(program, 'sql', 'run a read-only query', 'sluice sql notes "SELECT path, size FROM files ORDER BY size DESC"')
    .argument('<workspace>', WORKSPACE)
    .argument('<query>', 'one SELECT, on the tables or on the views files and events')
    .option('--json', 'print a JSON array')
    .action(sql);
}
