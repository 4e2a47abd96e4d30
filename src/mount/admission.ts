import type { GatedVolume, VolumeOptions } from '../fs/gate/gated-volume.js';
import { DEFAULT_AGENT } from '../fs/paths/actor.js';
import { learnFrom } from '../workspace/baselines.js';
import type { LocalWorkspace } from '../workspace/local.js';

interface AdmissionOptions extends Pick<VolumeOptions, 'agent' | 'onNotice' | 'resendsLostWrites'> {
  /** Only a run's behaviour is learnt from. */
  readonly run?: string | undefined;
}

interface Admission {
  readonly agent: string;
  readonly volume: GatedVolume;
  /** Call it once, when the server has ended. */
  end(): Promise<void>;
}

/** Gives a filesystem server its agent's volume. The workspace counts as in use until the end. */
export async function admit(local: LocalWorkspace, options: AdmissionOptions): Promise<Admission> {
  const { agent = DEFAULT_AGENT, onNotice, resendsLostWrites } = options;
  const behaviour = local.behaviourOf(agent);
  const lease = await local.lease('serve');
  return {
    agent,
    volume: local.volume({ agent, behaviour, onNotice, resendsLostWrites }),
    end(): Promise<void> {
      // A baseline would store an encrypted workspace's directory names in the clear.
      if (options.run !== undefined && !local.file.isEncrypted) learnFrom(behaviour, agent, local.base);
      return lease.release();
    },
  };
}
