import { type Command, Option } from 'commander';
import { doctor } from '../commands/run/doctor.js';
import { ps } from '../commands/run/ps.js';
import { run } from '../commands/run/run.js';
import { define, exitWith, FREEZE, positiveInteger, positiveNumber, repeated, takeAccessOptions } from './define.js';

export function defineRunning(program: Command): void {
  program.commandsGroup('Run:');

  const command = define(
    program,
    'run',
    'run a command in a sandbox, keeping its changes in a workspace',
    'sluice run --session fix -- npm test',
    'sluice run --continue',
    'sluice run --input data.csv --input job.py --output results/ -- python3 /workspace/input/job.py',
  )
    .usage('[options] [--] [command...]')
    .argument('[command...]', 'the command and its own options (default: your shell)')
    .option('--session <id>', 'the workspace to make, resume or join (default: a new one)')
    .addOption(new Option('--continue', "resume this project's latest workspace").conflicts('session'))
    .addOption(
      new Option('--mode <mode>', 'direct needs no FUSE, but enforces no policy and logs no reads').choices([
        'fuse',
        'direct',
      ]),
    )
    .option(
      '--project <dir>',
      "a new workspace's project (default: the git checkout around here, or else this directory)",
    )
    .addOption(
      new Option('--follow', 'show the live project, instead of pinning it').conflicts(['input', 'output', 'freeze']),
    )
    .option('--agent <name>', 'who the log says did it');
  takeAccessOptions(command)
    .addOption(new Option('--freeze', FREEZE).conflicts(['input', 'output']))
    .option('--input <path>', 'run in a channel, with this in /workspace/input (repeatable)', repeated)
    .option('--output <dir>', 'run in a channel, and extract /workspace/output to here')
    .option('--allow <path>', 'make a host path really writable (repeatable)', repeated)
    .option('--no-default-allows', "keep tool caches and agents' settings in your home directory read-only")
    .addOption(new Option('--net <net>', 'the network (default: host, or none in a channel)').choices(['host', 'none']))
    .option('--allow-host <host>', 'reach only this host, through a proxy (repeatable)', repeated)
    .option('--env <name[=value]>', 'set a variable, or pass yours on (repeatable)', repeated)
    .option('--memory <size>', 'limit memory, such as 2GiB')
    .option('--cpus <number>', 'limit processor use, such as 1', positiveNumber)
    .option('--pids <number>', 'limit processes and threads', positiveInteger)
    .option('--timeout <duration>', 'end the command after this long, such as 10m')
    .passThroughOptions()
    .action((words, options) => exitWith(() => run(words, options)));

  define(program, 'ps', 'list the runs and mounts that are live', 'sluice ps --json')
    .option('--json', 'print a JSON array')
    .action(ps);

  define(program, 'doctor', 'check that this machine can run Sluice, and say how to mend it', 'sluice doctor')
    .option('--json', 'print a JSON array')
    .action(doctor);
}
