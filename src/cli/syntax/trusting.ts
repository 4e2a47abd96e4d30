import { type Command, Option } from 'commander';
import { trust } from '../commands/run/trust.js';
import { define } from './define.js';

export function defineTrusting(program: Command): void {
  define(program, 'trust', "let this project's sluice.json widen the sandbox", 'sluice trust', 'sluice trust --revoke')
    .option('--project <dir>', 'the project (default: the git checkout around here, or else this directory)')
    .option('--dry-run', 'show what it would allow, and change nothing')
    .option('-y, --yes', "don't ask on a terminal")
    .addOption(new Option('--revoke', 'take the trust back').conflicts('dryRun'))
    .action(trust);
}
