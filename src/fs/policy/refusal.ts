import { FsError } from '../../base/errors.js';
import type { NewEvent } from '../store/audit-log.js';

/** A call that the gate turns down. Its transaction is taken back, and then the event is recorded by itself. */
export class Denied extends FsError {
  constructor(
    readonly event: NewEvent,
    description?: string,
  ) {
    super('EACCES', description);
  }
}

export interface Question {
  readonly op: string;
  readonly path: string;
  readonly reason?: string | undefined;
}

/**
 * Identifies a question by all that the owner was told, so that a call which changes while it waits is asked about
 * again.
 */
export const questionKey = ({ op, path, reason }: Question): string => JSON.stringify([op, path, reason]);

/** A call that needs the owner's yes. Its transaction is taken back, so that others go on while it waits. */
export class MustAsk extends Error {
  constructor(readonly question: Question) {
    super('approval is needed');
  }
}

export const logIsFull = (events: number): FsError =>
  new FsError('EDQUOT', `the log has ${events} events, its limit; the policy needs more logEvents, or a retention`);
