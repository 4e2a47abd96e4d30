import { SluiceError } from '../../../base/errors.js';
import type { TrustResult } from '../../../run/settings/trust.js';
import { Workspace } from '../../../sdk/node/workspace.js';
import { findProjectRoot } from '../../../workspace/catalog/project-root.js';
import { printable, printableJson } from '../../terminal/escape.js';
import { canAsk, confirm } from '../../terminal/interaction.js';
import { print, printLines } from '../../terminal/output.js';

interface Options {
  project?: string;
  dryRun?: boolean;
  yes?: boolean;
  revoke?: boolean;
}

const MEANINGS: Record<string, string> = {
  allow: 'write these paths on the host',
  read: 'read these paths',
  net: 'use this network',
  allowHosts: 'reach these hosts',
  publish: "show these ports on the host's loopback",
  env: 'get these variables, your own where it says true',
  agent: 'go by this name in the log',
  mode: 'run with no policy and no log of reads',
  policy: 'run under this policy',
};

export async function trust({ project: named, dryRun, yes, revoke }: Options): Promise<void> {
  const project = named ?? (await findProjectRoot(process.cwd()));
  if (revoke) {
    const wasTrusted = await Workspace.revokeTrust(project);
    return print(`The settings of ${project} ${wasTrusted ? 'are no longer' : 'were not'} trusted.`);
  }
  let isShown = false;
  const result = await Workspace.trust(project, {
    dryRun,
    confirm: async (request) => {
      await show(request);
      isShown = true;
      if (yes || !canAsk() || (await confirm('Trust it?'))) return true;
      throw new SluiceError('declined', 'Nothing was done.');
    },
  });
  if (Object.keys(result.widening).length === 0) return print(`${result.file} widens nothing, so it needs no trust.`);
  if (!isShown) await show(result);
  await print(result.isTrusted ? 'It is trusted until it changes.' : 'It is not trusted.');
}

function show({ file, widening }: TrustResult): Promise<void> {
  const lines = Object.entries(widening).map(
    ([key, value]) => `  ${MEANINGS[key] ?? 'go beyond your own config'} (${key}): ${printableJson(value)}`,
  );
  return printLines([`With ${printable(file)}, a command may:`, ...lines]);
}
