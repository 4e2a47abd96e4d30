import { sleep } from '../../base/clock.js';
import { FsError } from '../../base/errors.js';
import type { FollowUp, MustPrepare, Step } from '../store/transactions/long-work.js';
import type { Transactor } from '../store/transactions/transactor.js';
import type { Caller } from '../vfs.js';

/** If others keep undoing what was prepared, the call is made in one go. */
const MAX_PREPARATIONS = 6;

/** The steps that are taken for one call, before and after it. */
export class Preparing {
  private count = 0;
  private readonly followUps: FollowUp[] = [];

  constructor(
    private readonly transactor: Transactor,
    private readonly caller: Caller,
    /** The volume, which must not hear of its own steps as others' changes. */
    private readonly origin: unknown,
  ) {}

  get mayGoOn(): boolean {
    return this.count < MAX_PREPARATIONS;
  }

  async prepare(need: MustPrepare): Promise<void> {
    this.count++;
    const step: Step = (work) => (this.caller.hasGivenUp?.() ? Promise.reject(new FsError('EINTR')) : this.step(work));
    const followUp = await need.prepare(step, this.step);
    if (followUp) this.followUps.push(followUp);
  }

  /** The call's outcome stands, whatever becomes of these. */
  async finish(): Promise<void> {
    for (const followUp of this.followUps.splice(0)) await followUp(this.step).catch(() => {});
  }

  private readonly step: Step = async (work) => {
    const { transactor } = this;
    await sleep(0);
    // What others wrote during the wait is little, so its commit lets the database finish quickly.
    await transactor.driver.whenCaughtUp?.()?.then(() => transactor.between(async () => {}));
    const preparing = (): ReturnType<typeof work> => {
      transactor.mayPrepare = true;
      return work();
    };
    return transactor.run('grouped-write', preparing, this.origin);
  };
}
