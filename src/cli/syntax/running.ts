import { type Command, Option } from 'commander';
import { define, exitWith, repeated } from './define.js';

export function defineRunning(program: Command): void {
  program.commandsGroup('Run:');

  define(
    program,
    'run',
    'run a command in a sandbox, keeping its changes in a workspace',
    'sluice run --session fix -- npm test',
    'sluice run --continue',
  )
    .usage('[options] [--] [command...]')
    .argument('[command...]', 'the command and its own options (default: your shell)')
    .option('--session <id>', 'the workspace to make, resume or join (default: a new one)')
    .addOption(new Option('--continue', "resume this project's latest workspace").conflicts('session'))
    .option('--agent <name>', 'who the log says did it')
    .option('--allow <path>', 'make a host path really writable (repeatable)', repeated)
    .option('--no-default-allows', "keep tool caches and agents' settings in your home directory read-only")
    .passThroughOptions()
    .action((words, options) => exitWith(async () => (await import('../commands/run.js')).run(words, options)));

  define(program, 'ps', 'list the runs and mounts that are live', 'sluice ps --json')
    .option('--json', 'print a JSON array')
    .action(async (options) => (await import('../commands/ps.js')).ps(options));

  define(program, 'doctor', 'check that this machine can run Sluice, and say how to mend it', 'sluice doctor')
    .option('--json', 'print a JSON array')
    .action(async (options) => (await import('../commands/doctor.js')).doctor(options));
}
