import { Argument, type Command, Option } from 'commander';
import { OPS } from '../../fs/policy/policy.js';
import { extract } from '../commands/channel/extract.js';
import { inject } from '../commands/channel/inject.js';
import { answer, approvals } from '../commands/inspect/approvals.js';
import { explain } from '../commands/inspect/policy.js';
import { define, OPTIONAL_WORKSPACE, takeDeliveryOptions, WORKSPACE } from './define.js';

export function defineChannel(program: Command): void {
  program.commandsGroup('Channel and rules:');

  define(program, 'inject', "copy host files into a channel's input/", 'sluice inject job data.csv images/')
    .argument('<workspace>', WORKSPACE)
    .argument('<path...>', 'files and directories')
    .option('--json', 'print a JSON array')
    .action(inject);

  takeDeliveryOptions(
    define(program, 'extract', "copy finished files out of a channel's output/", 'sluice extract job results/'),
  )
    .argument('<workspace>', WORKSPACE)
    .argument('<dir>', 'where they go; it is made if need be')
    .option('--follow', 'deliver files as they finish, until the run ends or you interrupt')
    .option('--live', 'deliver what a run under way has closed too')
    .option('--force', 'end the task even if something is left in output/')
    .option('--json', 'print one JSON object a line')
    .action(extract);

  define(program, 'approvals', 'list the calls that wait for your answer', 'sluice approvals job')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .option('--json', 'print a JSON array')
    .action(approvals);

  const answers = { approve: 'let a waiting call go ahead', deny: 'refuse a waiting call' };
  for (const name of ['approve', 'deny'] as const) {
    define(program, name, answers[name], `sluice ${name} 3f9a1c2e`)
      .argument('<request>', 'its id, as `sluice approvals` lists it')
      .option('--below <dir>', 'answer the same op on all below this directory too, until the run ends')
      .option('--workspace <workspace>', 'where it waits, or its URL (default: look in all on this machine)')
      .action((request, options) => answer(name, request, options));
  }

  const example = 'sluice policy explain /workspace/.env read --policy policy.json';
  define(define(program, 'policy', 'ask about the rules', example), 'explain', 'say which rule decides', example)
    .argument('<path>', 'a path in the workspace; it need not exist')
    .addArgument(new Argument('<op>', `one of ${OPS.join(', ')}`))
    .option('--policy <file>', 'ask this policy file')
    .option('--channel', "take a channel's defaults instead of a project's")
    .addOption(new Option('--session <workspace>', OPTIONAL_WORKSPACE).conflicts(['policy', 'channel']))
    .option('--json', 'print a JSON object')
    .action(explain);
}
