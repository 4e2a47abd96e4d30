import { type Command, Option } from 'commander';
import { doctor } from '../commands/run/doctor.js';
import { ps } from '../commands/run/ps.js';
import { run } from '../commands/run/run.js';
import {
  define,
  exitWith,
  FREEZE,
  positiveInteger,
  positiveNumber,
  repeated,
  takeAccessOptions,
  takeDeliveryOptions,
} from './define.js';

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
    .argument('[command...]', 'the command and its own options (default: the agent that ran last, or your shell)')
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
    .option('--agent <name>', "who the log says did it; a known agent's name also shares its login");
  takeDeliveryOptions(takeAccessOptions(command))
    .addOption(new Option('--freeze', FREEZE).conflicts(['input', 'output']))
    .option('--input <path>', 'run in a channel, with this in /workspace/input (repeatable)', repeated)
    .option('--output <dir>', 'run in a channel, and extract /workspace/output to here')
    .option('--read <path>', 'show a host path, read-only (repeatable)', repeated)
    .option('--allow <path>', 'make a host path really writable (repeatable)', repeated)
    .option('--no-default-allows', "make the command's home directory and caches read-only")
    .addOption(
      new Option('--net <net>', 'the network (default: proxy, or none in a channel)').choices([
        'proxy',
        'host',
        'none',
      ]),
    )
    .option('--allow-host <host>', 'reach only this host; with --net proxy, this one too (repeatable)', repeated)
    .option(
      '--publish <[host_port:]port>',
      "show a port of the command's on the host's loopback (repeatable)",
      repeated,
    )
    .option('--env <name[=value]>', 'set a variable, or pass yours on (repeatable)', repeated)
    .option('--memory <size>', 'limit memory, such as 2GiB')
    .option('--cpus <number>', 'limit processor use, such as 1', positiveNumber)
    .option('--pids <number>', 'limit processes and threads', positiveInteger)
    .option('--timeout <duration>', 'end the command after this long, such as 10m')
    .option('--reset', 'drop the network, paths and limits that the workspace remembers')
    .passThroughOptions()
    .action((words, options) => exitWith(() => run(words, options)));

  define(program, 'ps', 'list the runs and mounts that are live', 'sluice ps --json')
    .option('--json', 'print a JSON array')
    .action(ps);

  define(
    program,
    'doctor',
    'check this machine, or say whether a run would see something',
    'sluice doctor',
    'sluice doctor ~/.npmrc GITHUB_TOKEN localhost:5432',
  )
    .argument('[subject...]', 'paths, variables and hosts to ask about')
    .option('--session <id>', 'with the settings that this workspace remembers')
    .option('--agent <name>', 'in a run of this agent')
    .option('--json', 'print a JSON array')
    .action(doctor);
}
