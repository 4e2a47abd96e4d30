import { invalidArgument, SluiceError } from '../../base/errors.js';
import type { StoredAccessConfig } from '../../fs/policy/access-config.js';
import type { Decide, Policy } from '../../fs/policy/policy.js';
import { ROOT } from '../../fs/vfs.js';
import type { WorkspaceCore } from '../core.js';
import type { PolicyInput } from './input.js';

export interface AccessOptions {
  /** Lays a new workspace out as a channel: `input/`, `output/`, `scratch/`, `artifacts/` and `.meta/`. */
  readonly channel?: boolean | undefined;
  /** A policy, or the path of its file. It is stored in the workspace in place of the old one, all but `decide`. */
  readonly policy?: (PolicyInput & { readonly decide?: Decide | undefined }) | string | undefined;
  /** A `task` workspace loses its files once its output has been extracted. */
  readonly scope?: 'session' | 'task' | undefined;
  /** From now until it refuses agents: `1h`, or seconds. */
  readonly ttl?: string | number | undefined;
}

/** Checks the options before anything is made. */
export async function readAccessOptions(
  { policy, scope, ttl }: AccessOptions,
  readPolicyFile?: (file: string) => Promise<Policy>,
): Promise<{ change: StoredAccessConfig; decide: Decide | undefined }> {
  if (scope !== undefined && scope !== 'session' && scope !== 'task')
    throw invalidArgument("The scope is 'session' or 'task'.");
  let change: StoredAccessConfig = scope ? { scope } : {};
  if (ttl !== undefined)
    change = { ...change, expiresAt: Date.now() + (await import('./quantities.js')).parseDuration(ttl, 'ttl') };
  if (policy === undefined) return { change, decide: undefined };
  if (typeof policy === 'string') {
    if (!readPolicyFile) throw invalidArgument('There are no policy files here, so give the policy as an object.');
    return { change: { ...change, policy: await readPolicyFile(policy) }, decide: undefined };
  }
  const { parsePolicy } = await import('./input.js');
  // Spread, `false` or `[]` would be an empty policy, and replace the stored one.
  if (Object(policy) !== policy || Array.isArray(policy)) parsePolicy(policy);
  const { decide: _own, ...input } = policy;
  if (policy.decide !== undefined && typeof policy.decide !== 'function')
    throw invalidArgument("A policy's decide must be a function.");
  // With nothing but `decide`, the stored policy stays.
  const isEmpty = policy.decide !== undefined && Object.keys(input).length === 0;
  return { change: isEmpty ? change : { ...change, policy: parsePolicy(input) }, decide: policy.decide?.bind(policy) };
}

export async function applyAccessOptions(
  core: WorkspaceCore,
  change: StoredAccessConfig,
  channel: boolean,
): Promise<void> {
  const { store, gate } = core;
  const becomesChannel = channel && !(await core.accessConfig()).isChannel;
  if (!becomesChannel && Object.keys(change).length === 0) return;
  await core.write(async () => {
    const before = await gate.accessConfig.refresh();
    if (becomesChannel && !before.isChannel) {
      if (core.layers || !(await store.tree.entries.isEmpty(ROOT))) {
        throw new SluiceError(
          'not-a-channel',
          `${store.id} already has a project or files, so it can't become a channel.`,
          'Use a new id.',
        );
      }
      await (await import('./channel-layout.js')).layOutChannel(core);
    }
    await changeAccess(core, change);
  });
}

/** Gives a policy to a workspace that has none. Resolves to whether it did. */
export async function storeFirstPolicy(core: WorkspaceCore, policy: Policy): Promise<boolean> {
  if ((await core.accessConfig()).stored.policy) return false;
  return core.write(async () => {
    if ((await core.gate.accessConfig.refresh()).stored.policy) return false;
    await changeAccess(core, { policy });
    return true;
  }, ['no-direct-run']);
}

async function changeAccess({ store, gate, owner }: WorkspaceCore, change: StoredAccessConfig): Promise<void> {
  const before = await gate.accessConfig.refresh();
  const deadlineMs = change.policy?.deadlineMs;
  // Every run may give the same policy again, which must not put the deadline off.
  const isNewDeadline = change.policy !== undefined && deadlineMs !== before.stored.policy?.deadlineMs;
  const deadlineAt = deadlineMs === undefined ? undefined : Date.now() + deadlineMs;
  await gate.accessConfig.change(isNewDeadline ? { ...change, deadlineAt } : change);
  if (JSON.stringify(gate.accessConfig.current.stored.policy) === JSON.stringify(before.stored.policy)) return;
  await store.audit.append(owner, { op: 'policy', sha256: store.hashing.of(JSON.stringify(change.policy)) });
}
