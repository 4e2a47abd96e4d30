import { existsSync, statfsSync } from 'node:fs';
import { SluiceError } from '../../base/errors.js';
import { ancestorsOf } from '../../base/paths.js';
import { type Policy, withDefaults } from '../../fs/policy/policy.js';
import { mountTable } from '../../platform/linux/mount-table.js';
import { sluiceHome } from '../../workspace/catalog/home.js';
import type { LocalWorkspace } from '../../workspace/local.js';

/** Overlayfs itself, NFS, 9p, CIFS and SMB2, by their statfs magic: none can be an overlay's upper directory. */
const UNFIT_FILESYSTEMS = new Set([0x794c7630, 0x6969, 0x01021997, 0xff534d42, 0xfe534d42]);
const USE_FUSE = 'Leave out --mode direct.';

const refusal = (why: string, ...cures: string[]): SluiceError =>
  new SluiceError('no-direct-mode', `${why} Nothing was run.`, USE_FUSE, ...cures);

/** The kernel knows nothing of a policy, so only one that asks nothing of it will do. */
export async function checkPolicy(policy: Policy | undefined, isChannel: boolean): Promise<void> {
  if (!policy) return;
  const { Rules } = await import('../../fs/policy/rules.js');
  const { rules, quotas, openFiles, anomalies } = policy;
  const asked = [
    rules.length > 0 && (isChannel || !new Rules(withDefaults(policy, false).rules).isOpen) && 'rules',
    quotas.length > 0 && 'quotas',
    openFiles !== undefined && 'limit on open files',
    anomalies === 'ask' && 'pause on unusual behaviour',
  ].filter(Boolean);
  if (asked.length === 0) return;
  throw refusal(
    `Direct mode can't enforce the policy's ${asked.join(' and ')}.`,
    'Or use a workspace without a policy.',
  );
}

export function checkKind({ isEncrypted, isFrozen }: { isEncrypted: boolean; isFrozen: boolean }): void {
  if (isEncrypted)
    throw refusal("Direct mode would put an encrypted workspace's files on the disk in the clear, so it takes no key.");
  if (isFrozen) throw refusal("The kernel's overlay can't show a frozen project.");
}

/** Rejects if direct mode can't keep what this workspace promises. */
export async function checkAdmitsDirect(local: LocalWorkspace): Promise<void> {
  checkKind({ isEncrypted: local.file.isEncrypted, isFrozen: local.layers?.project.kind === 'frozen' });
  if (local.gate.options.decide) throw refusal("Direct mode can't enforce the policy's decide function.");
  await checkPolicy((await local.accessConfig()).stored.policy, local.isChannel);

  const { base } = local;
  if (base === undefined) return;
  const home = sluiceHome();
  if (UNFIT_FILESYSTEMS.has(statfsSync([home, ...ancestorsOf(home)].find(existsSync) ?? '/').type)) {
    throw refusal(
      `The kernel's overlay can't keep its changes on the filesystem of ${home}.`,
      'Or set SLUICE_HOME to a place on a local disk; in a container, on a volume.',
    );
  }
  const inner = mountTable().find(({ dir }) => dir.startsWith(`${base}/`));
  if (inner) throw refusal(`The kernel's overlay can't show ${inner.dir}, a mount inside the project.`);
}

export function describeLimits(isChannel: boolean): string {
  return isChannel
    ? 'Direct mode: reads are not audited, output/ is not write-only, and quotas are checked only at the end.'
    : "Direct mode: reads are not audited, writes are logged only at the end, and the project's directories can't be renamed.";
}
