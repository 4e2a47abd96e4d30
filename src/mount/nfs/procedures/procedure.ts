import type { NfsCaller } from '../export.js';
import type { Session } from '../session.js';
import type { XdrReader, XdrWriter } from '../xdr.js';

export interface Request {
  readonly session: Session;
  readonly caller: NfsCaller;
}

/** Translates one call, and writes its reply from the status on. A failure that it throws is written for it. */
export type Handler<Arguments> = (request: Request, given: Arguments, reply: XdrWriter) => Promise<void>;

export interface Procedure {
  /** Decodes the arguments, and returns the call ready to run. */
  prepare(body: XdrReader): (request: Request, reply: XdrWriter) => Promise<void>;
  /** How many optional attributes follow a failure's status. All are left out. */
  readonly attributesOnFailure: number;
  /** Running it twice would do harm, so a retransmission gets the first reply. */
  readonly runsOnce: boolean;
}

/** The shapes of a failure's reply, as counts of optional attributes. */
export const [BARE, ATTR, WCC] = [0, 1, 2];
export const RUNS_ONCE = true;

export function procedure<Arguments>(
  decode: (body: XdrReader) => Arguments,
  handler: Handler<Arguments>,
  attributesOnFailure: number,
  runsOnce = false,
): Procedure {
  return {
    prepare(body) {
      const given = decode(body);
      return (request, reply) => handler(request, given, reply);
    },
    attributesOnFailure,
    runsOnce,
  };
}
