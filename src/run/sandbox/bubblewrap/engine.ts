import { openView, type View } from '../../shared-view.js';
import type { Engine, Prepared } from '../engine.js';
import type { Reach } from '../reach.js';
import type { RunSpec } from '../spec.js';
import { findBubblewrap, withoutDeadMounts } from './bubblewrap.js';
import { hasPerl } from './launcher.js';
import { layOut, type Mount } from './layout.js';
import { explainMissingCommand } from './missing-command.js';
import { startSandbox } from './process.js';
import { projectStage } from './project-stage.js';

const explainFailedStart = async (): Promise<Error> => (await import('../../doctor.js')).explainFailedStart();

export async function bubblewrapEngine(spec: RunSpec): Promise<Engine> {
  const bwrap = findBubblewrap();
  if (bwrap === undefined || !hasPerl()) throw await explainFailedStart();
  return {
    openView: async ({ secrets }) =>
      spec.direct
        ? (await import('../../direct/view.js')).openDirectView(spec, spec.direct, secrets, bwrap)
        : openView(spec, secrets),
    prepare: (reach, view) => prepare(spec, bwrap, reach, view),
    explainFailedStart,
  };
}

async function prepare(spec: RunSpec, bwrap: string, reach: Reach, view: View): Promise<Prepared> {
  const stage = spec.channel
    ? await (await import('./channel-stage.js')).channelStage(spec, spec.channel, view.mountpoint)
    : await projectStage(spec, reach, view.scratch, bwrap);
  const world = await withoutDeadMounts(stage.mounts);
  let mounts: Mount[] = [];
  return {
    ...stage,
    start(confinement, variables) {
      const laidOut = layOut(world, reach, view.mountpoint);
      mounts = [
        ...laidOut.flatMap((mount) => (mount.kind === 'view' && view.mountsAt?.(mount.at)) || mount),
        ...(confinement.network?.mounts ?? []),
      ];
      return startSandbox({
        ...stage,
        bwrap,
        mounts,
        cwd: spec.cwd,
        env: { ...stage.env, ...variables, AGENTFS_SANDBOX: 'linux-namespace' },
        isChannel: spec.channel !== undefined,
        confinement,
        stdio: spec.stdio ?? ['inherit', 'inherit', 'inherit'],
      });
    },
    explainMissing: () => explainMissingCommand(spec, stage, mounts),
  };
}
