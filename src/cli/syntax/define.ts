import { type Command, InvalidArgumentError, Option } from 'commander';

export const WORKSPACE = 'an id, or the path of a workspace file';
export const OPTIONAL_WORKSPACE = `${WORKSPACE} (default: this project's latest)`;

export const FREEZE = 'store the project in the workspace, so that later edits to it do not show';

export const SCOPE_NEEDS_CHANNEL = 'Only a channel has output to extract, so --scope task does nothing here.';

const SLUICE_FAILED = 125;
const MAX_USER_ID = 2 ** 32 - 2;

/** Adds a command, which must have at least one example. */
export function define(program: Command, name: string, summary: string, ...examples: [string, ...string[]]): Command {
  const words = program.parent ? `${program.name()} ${name}` : name;
  return program
    .command(name)
    .description(summary)
    .showHelpAfterError(`  See: sluice ${words} --help`)
    .addHelpText('after', ['\nExample:', ...examples].join('\n  '));
}

/** For a command that runs another and returns its status, so that Sluice's own failure can be told from it. */
export async function exitWith(run: () => Promise<number>): Promise<void> {
  process.exitCode = SLUICE_FAILED;
  process.exitCode = await run();
}

/** What `[WS] [-- PATH...]` chose. */
export interface Selection {
  readonly workspace: string | undefined;
  readonly paths: readonly string[];
}

export function takeSelection(command: Command): Command {
  return command
    .usage('[options] [workspace] [-- path...]')
    .argument('[workspace]', OPTIONAL_WORKSPACE)
    .argument('[path...]', 'only these files and directories');
}

/** Commander drops the `--`, and with it the difference between a workspace and a first path. */
export function selectionOf(command: Command): Selection {
  const dashes = process.argv.indexOf('--');
  const paths = dashes < 0 ? [] : process.argv.slice(dashes + 1);
  const [workspace, ...surplus] = command.args.slice(0, command.args.length - paths.length);
  if (surplus.length > 0) command.error(`paths go after --, as in: sluice ${command.name()} ${workspace} -- PATH`);
  // An empty shell variable must not turn "these paths" into "everything".
  if (dashes >= 0 && paths.length === 0) command.error('no path follows --');
  return { workspace, paths };
}

/** The options that set a workspace's policy, scope and expiry. */
export interface AccessOptions {
  policy?: string;
  scope?: 'session' | 'task';
  ttl?: string;
}

export function takeAccessOptions(command: Command): Command {
  const scope = new Option('--scope <scope>', "keep a channel's files, or remove them once its output is extracted");
  return command
    .option('--policy <file>', 'rules and quotas; the workspace keeps them')
    .addOption(scope.choices(['session', 'task']))
    .option('--ttl <duration>', 'let the workspace expire after this long, such as 1h');
}

export function takeDeliveryOptions(command: Command): Command {
  return command
    .option('--partial', 'deliver unfinished output too')
    .option('--overwrite', 'replace files in the output directory that no extract put there');
}

export function positiveNumber(text: string): number {
  if (!/^\d*\.?\d+$/.test(text) || Number(text) === 0) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('Give a whole number above 0.');
  return Number(text);
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function numericId(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > MAX_USER_ID) throw new InvalidArgumentError('Give a number, such as 1000.');
  return Number(text);
}
