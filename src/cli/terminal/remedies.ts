import type { Action, Cure, Facts } from '../../base/errors.js';
import { shellWord } from './escape.js';

/** Each gets the workspace as a word of the command line, and a placeholder if the failure doesn't name one. */
const COMMANDS: Record<Action, (workspace: string, facts: Facts) => string> = {
  'abort-apply': (workspace) => `sluice apply ${workspace} --abort`,
  apply: (workspace) => `sluice apply ${workspace}`,
  'apply-paths': (workspace) => `sluice apply ${workspace} -- PATH...`,
  'continue-run': (workspace) => `sluice run --session ${workspace} -- COMMAND`,
  'copy-in': () => 'sluice init NEW --key KEY; sluice exec NEW -- cp -a OLD_MOUNT/. .',
  'delete-snapshot': (workspace) => `sluice snapshots ${workspace} --delete NAME`,
  doctor: () => 'sluice doctor',
  export: () => 'sluice export, or sluice fs',
  extract: (workspace) => `sluice extract ${workspace} DIR`,
  'init-channel': () => 'sluice init ID --channel',
  'init-overlay': () => 'sluice init ID --base DIR',
  'list-approvals': () => 'sluice approvals',
  'list-live': () => 'sluice ps',
  'list-snapshots': (workspace) => `sluice snapshots ${workspace}`,
  'list-workspaces': () => 'sluice ls',
  migrate: (workspace) => `sluice migrate ${workspace}`,
  'pull-anew': (_, { url, hasProject }) => `sluice init ID${hasProject ? ' --base DIR' : ''} --sync-remote-url ${url}`,
  push: (workspace) => `sluice sync ${workspace} push --remote URL`,
  rebase: (workspace) => `sluice rebase ${workspace} DIR`,
  'rebase-here': (workspace) => `sluice rebase ${workspace} .`,
  repair: (workspace) => `sluice fsck --repair ${workspace}`,
  run: () => 'sluice run -- COMMAND',
  'run-detached': () => 'setsid --wait sluice run ...',
  snapshot: (workspace) => `sluice snapshot ${workspace}`,
  update: (workspace) => `sluice update ${workspace}`,
};

/** A cure as a line, with the command to type. */
export function spellOut(cure: Cure): string {
  if (typeof cure === 'string') return cure;
  return `${cure.advice}: ${COMMANDS[cure.action](shellWord(cure.workspace ?? 'WORKSPACE'), cure)}`;
}
