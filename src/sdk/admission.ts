import { DEFAULT_AGENT } from '../files/actor.js';
import type { Door, DoorOptions } from '../gate/door.js';
import { ROOT } from '../vfs/vfs.js';
import { learnFrom, watchBehaviour } from '../workspace/baselines.js';
import { refuseDuringDirectRun } from '../workspace/direct-record.js';
import type { LocalWorkspace } from '../workspace/local.js';

interface AdmissionOptions extends Pick<DoorOptions, 'resendsLostWrites'> {
  readonly agent?: string | undefined;
  /** Only a run's behaviour is learnt from. */
  readonly run?: string | undefined;
  readonly onNotice?: ((text: string) => void) | undefined;
}

interface Admission {
  readonly agent: string;
  readonly door: Door;
  /** Call it once, when the server has ended. */
  end(): Promise<void>;
}

/** Gives a filesystem server its agent's door. The workspace counts as in use until the end. */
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
    door: local.core.door({ agent, behaviour, onNotice, resendsLostWrites: options.resendsLostWrites }),
    async end(): Promise<void> {
      // A baseline names directories, in the clear.
      if (options.run !== undefined && !local.file.isEncrypted) learnFrom(behaviour, agent, base);
      await store.transactor.run('grouped-write', async () => holds.release(ROOT, false));
    },
  };
}
