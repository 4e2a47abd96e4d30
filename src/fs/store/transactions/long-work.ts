import { FsError } from '../../../base/errors.js';

/** Runs `work` in a transaction of its own, after others have had their turn. Rejects if the caller has given up. */
export type Step = <T>(work: () => Promise<T>) => Promise<T>;

/** What is left to do, in steps, once the call itself has ended. */
export type FollowUp = (step: Step) => Promise<void>;

/**
 * Thrown by a call that would keep all others waiting. Its transaction is taken back, `prepare` does most of the work
 * in steps that nobody can see, and the call runs again. To a caller that can't do that, it is `EBUSY`.
 */
export class MustPrepare extends FsError {
  constructor(readonly prepare: (step: Step, cleanUp: Step) => Promise<FollowUp | undefined>) {
    super('EBUSY', 'a mount is copying the file; try again when it is done');
  }
}
