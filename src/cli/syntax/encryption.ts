import { type Command, Option } from 'commander';

const TAKE_NO_KEY = new Set(['ps', 'doctor', 'trust', 'unmount', 'prune', 'completions', 'python', 'token', 'tenant']);

/** Adds the key's options to every command below `parent` that opens a workspace. */
export function takeKeys(parent: Command): void {
  for (const command of parent.commands) {
    if (TAKE_NO_KEY.has(command.name())) continue;
    if (command.commands.length > 0) {
      takeKeys(command);
      continue;
    }
    const options = [
      new Option('--key-file <file>', 'read the key from this file').conflicts('key'),
      new Option('--key <hex>', 'the key: 64 or 32 hex digits (default: $SLUICE_KEY or $AGENTFS_KEY)'),
      new Option('--cipher <name>', 'for a new workspace (default: aegis256, or aegis128l for a short key)'),
    ];
    for (const option of options) command.addOption(option.helpGroup('Encryption:'));
  }
}
