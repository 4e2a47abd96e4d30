import type { GatedVolume, VolumeOptions } from '../fs/gate/gated-volume.js';
import { DEFAULT_AGENT } from '../fs/paths/actor.js';
import { ROOT } from '../fs/vfs.js';
import { learnFrom, watchBehaviour } from '../workspace/baselines.js';
import { refuseDuringDirectRun } from '../workspace/direct-record.js';
import type { LocalWorkspace } from '../workspace/local.js';

interface AdmissionOptions extends Pick<VolumeOptions, 'resendsLostWrites'> {
  readonly agent?: string | undefined;
  /** Only a run's behaviour is learnt from. */
  readonly run?: string | undefined;
  readonly onNotice?: ((text: string) => void) | undefined;
}

interface Admission {
  readonly agent: string;
  readonly volume: GatedVolume;
  /** Call it once, when the server has ended. */
  end(): Promise<void>;
}

/** Gives a filesystem server its agent's volume. The workspace counts as in use until the end. */
export async function admit(local: LocalWorkspace, options: AdmissionOptions): Promise<Admission> {
  const { store, base } = local;
  const { holds } = store.tree.inodes;
  const { agent = DEFAULT_AGENT, onNotice } = options;
  const behaviour = watchBehaviour(agent, base);
  await store.transactor.run('grouped-write', async () => {
    await refuseDuringDirectRun(store);
    holds.acquire(ROOT, false);
  });
  return {
    agent,
    volume: local.core.volume({ agent, behaviour, onNotice, resendsLostWrites: options.resendsLostWrites }),
    async end(): Promise<void> {
      // A baseline names directories, in the clear.
      if (options.run !== undefined && !local.file.isEncrypted) learnFrom(behaviour, agent, base);
      await store.transactor.run('grouped-write', async () => holds.release(ROOT, false));
    },
  };
}
