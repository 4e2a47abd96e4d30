// What the owner sees of a call that waits, and how they can answer it.

export interface ApprovalRequest {
  readonly id: string;
  /** An op of the policy, `rename`, `link`, or `continue` for an agent that was paused. */
  readonly op: string;
  readonly path: string;
  readonly agent: string;
  readonly process: string | null;
  readonly reason: string | null;
  readonly requestedAt: Date;
  /** It is refused then. */
  readonly expiresAt: Date;
}

export interface AnswerOptions {
  /**
   * A directory that holds the request's path. The answer then covers the same op of that agent on all below it, until
   * the run ends or, outside a run, for an hour.
   */
  readonly below?: string | undefined;
}
