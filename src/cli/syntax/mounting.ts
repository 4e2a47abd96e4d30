import { type Command, Option } from 'commander';
import { pruneMounts } from '../commands/manage/prune.js';
import { exec } from '../commands/run/exec.js';
import { mount } from '../commands/run/mount.js';
import { listMounts } from '../commands/run/ps.js';
import { unmount } from '../commands/run/unmount.js';
import { define, exitWith, numericId, WORKSPACE } from './define.js';

export const backendOption = (): Option =>
  new Option('--backend <backend>', 'how to mount (default: fuse on Linux, nfs on macOS)').choices(['fuse', 'nfs']);

export function defineMounting(program: Command): void {
  program.commandsGroup('Mount, without a sandbox:');

  define(program, 'mount', 'mount a workspace on a directory, or list mounts', 'sluice mount notes ~/notes')
    .usage('[options] [workspace dir]')
    .argument('[workspace]', WORKSPACE)
    .argument('[dir]', 'an existing directory')
    .option('-f, --foreground', 'serve until interrupted, instead of in the background')
    .option('-a, --auto-unmount', 'unmount even if the server is killed')
    .addOption(new Option('--allow-root', 'let root use the mount too').conflicts('allowOther'))
    .option('--allow-other', 'let every user use the mount')
    .option('--uid <uid>', 'the user who appears to own the files', numericId)
    .option('--gid <gid>', 'the group that appears to own the files', numericId)
    .option('--agent <name>', 'who the log says did it')
    .addOption(backendOption())
    .option('--json', 'list mounts as a JSON array')
    .action((workspace, directory, options, command) => {
      if (workspace === undefined) return listMounts(options);
      if (directory === undefined) command.error("missing required argument 'dir'");
      return mount(workspace, directory, options);
    });

  define(program, 'unmount', 'unmount a workspace, and wait until all is saved', 'sluice unmount ~/notes')
    .alias('umount')
    .argument('<dir>', 'where it is mounted')
    .action(unmount);

  const prune = define(program, 'prune', 'clear away mounts that are dead or unused', 'sluice prune mounts');
  define(prune, 'mounts', 'clear dead mounts, and unmount those that nothing is using', 'sluice prune mounts --force')
    .option('-f, --force', "don't ask")
    .action(pruneMounts);

  define(program, 'exec', 'run a command in a temporary mount of a workspace', 'sluice exec notes ls -l')
    .usage('[options] <workspace> [--] <command...>')
    .argument('<workspace>', WORKSPACE)
    .argument('<command...>', 'the command and its own options')
    .option('--agent <name>', 'who the log says did it')
    .addOption(backendOption())
    .passThroughOptions()
    .action((workspace, rest, _options, command) => {
      // Our options may also stand between the workspace and the command.
      const { operands: words, unknown } = command.parseOptions(rest);
      if (unknown.length > 0) command.error(`unknown option '${unknown[0]}'`);
      if (words.length === 0) command.error("missing required argument 'command'");
      return exitWith(() => exec(workspace, words, command.opts()));
    });
}
