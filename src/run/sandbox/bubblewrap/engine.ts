import { join } from 'node:path';
import type { Engine, Prepared } from '../engine.js';
import type { DirectLayout, Mount, SandboxSpec } from '../spec.js';
import { findBubblewrap, supportsOverlay, withoutDeadMounts } from './bubblewrap.js';
import { channelStage } from './channel-stage.js';
import { hasPerl } from './launcher.js';
import { layOut } from './layout.js';
import { explainMissingCommand } from './missing-command.js';
import { withMountPoints } from './mount-points.js';
import { startSandbox } from './process.js';
import { projectStage } from './project-stage.js';

/** Nothing if a program that it needs is not installed. */
export function bubblewrapEngine(): Engine | undefined {
  const bwrap = findBubblewrap();
  if (bwrap === undefined || !hasPerl()) return undefined;
  return {
    canOverlay: (directory) => supportsOverlay(bwrap, directory),
    prepare: (spec) => prepare(spec, bwrap),
  };
}

async function prepare(spec: SandboxSpec, bwrap: string): Promise<Prepared> {
  const { cwd, stdio, channel, reach, view, confines, inheritedEnv } = spec;
  const stage = channel ? await channelStage(spec, channel) : projectStage(spec, bwrap);
  const base = await withoutDeadMounts([...stage.mounts, ...confines.network.mounts]);
  const secrets = [...reach.secrets, ...(stage.secrets ?? [])];
  const mounts = withMountPoints(layOut(base, { ...reach, secrets }, view.mountpoint)).flatMap((mount) =>
    mount.kind === 'view' && view.direct ? directMounts(spec, view.direct, mount.at) : mount,
  );
  const env = { ...stage.env, ...spec.variables, AGENTFS_SANDBOX: 'linux-namespace' };
  return {
    start: () =>
      startSandbox({
        ...stage,
        bwrap,
        mounts,
        cwd,
        env,
        inheritedEnv,
        isChannel: channel !== undefined,
        confines,
        stdio,
        onInit: view.onInit,
      }),
    explainMissing: () => explainMissingCommand(cwd, stage, mounts),
  };
}

function directMounts(
  { reach: { root }, channel }: SandboxSpec,
  { tree, work, outsideGit, readOnly }: DirectLayout,
  place: string,
): Mount[] {
  if (place !== root) return [{ kind: 'overlay', at: place, source: place, ...outsideGit }];
  if (!channel) return [{ kind: 'overlay', at: root, source: root, upper: tree, work }];
  // One bind for all that is writable, so that a rename from scratch/ to output/ stays atomic.
  return [
    { kind: 'view', at: root, source: tree },
    ...readOnly.map((area): Mount => ({ kind: 'read-only', at: join(root, area), source: join(tree, area) })),
  ];
}
