import { sleep } from '../../base/clock.js';
import { remedy, SluiceError } from '../../base/errors.js';
import type { Question } from '../policy/refusal.js';
import type { Store } from '../store/store.js';
import { APPROVALS, type Approval } from '../store/tables.js';
import type { Caller } from '../vfs.js';

const ANSWER_WITHIN_MS = 60_000;
const POLL_MS = 50;
/** Further calls are refused at once, so that an agent can't bury the owner. */
const MAX_WAITING = 100;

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

/** Resolves to true to approve, or false to deny. Anything else leaves the request for `approve` or `deny`. */
export type OnApproval = (request: ApprovalRequest) => boolean | undefined | Promise<boolean | undefined>;

const isWaiting = (row: Approval): boolean => row.answer === null && Date.now() < row.requestedAt + ANSWER_WITHIN_MS;

function toRequest({ answer: _answer, requestedAt, ...row }: Approval): ApprovalRequest {
  return { ...row, requestedAt: new Date(requestedAt), expiresAt: new Date(requestedAt + ANSWER_WITHIN_MS) };
}

/** Calls that wait for the owner. They are rows, so the answer can come from any process. */
export class Approvals {
  constructor(
    private readonly store: Store,
    private readonly owner: Caller,
    private readonly onApproval: OnApproval | undefined,
  ) {}

  async waiting(): Promise<ApprovalRequest[]> {
    const rows = await this.store.transactor.run('read', () => this.store.rows.scan(APPROVALS, {}));
    return rows
      .filter(isWaiting)
      .sort((a, b) => a.requestedAt - b.requestedAt)
      .map(toRequest);
  }

  answer(id: string, answer: 'approve' | 'deny'): Promise<void> {
    const { rows, audit, transactor } = this.store;
    return transactor.run('write', async () => {
      const row = await rows.get(APPROVALS, id);
      if (!row || !isWaiting(row)) {
        throw new SluiceError(
          'unknown-request',
          `No request ${id} is waiting. A request lasts 60 seconds.`,
          remedy('List the requests that wait', 'list-approvals'),
        );
      }
      rows.replace(APPROVALS, row, { ...row, answer });
      await audit.append(this.owner, {
        op: answer,
        path: row.path,
        priority: 'high',
        detail: { request: id, asked: row.op },
      });
    });
  }

  /** Resolves to why the call is refused, or to nothing if it is approved. */
  async ask(
    caller: Caller,
    question: Question,
    onWaiting: (request: ApprovalRequest) => void,
  ): Promise<string | undefined> {
    const { rows, transactor } = this.store;
    const row = await transactor.run('write', () => this.file(caller, question));
    if (!row) return 'too many requests are waiting';
    const request = toRequest(row);
    onWaiting(request);
    // A callback that fails has refused. An answer that comes too late no longer matters.
    Promise.resolve(request)
      .then(this.onApproval ?? (() => undefined))
      .catch(() => false)
      .then((yes) => (typeof yes === 'boolean' ? this.answer(row.id, yes ? 'approve' : 'deny') : undefined))
      .catch(() => {});
    let latest: Approval | undefined = row;
    while (latest && isWaiting(latest) && !caller.hasGivenUp?.()) {
      await sleep(POLL_MS);
      latest = await transactor.run('read', async () => rows.get(APPROVALS, row.id));
    }
    const answer = await transactor.run('write', async () => {
      const last = await rows.get(APPROVALS, row.id);
      await rows.delete(APPROVALS, row.id);
      return last?.answer;
    });
    if (answer) return answer === 'approve' ? undefined : 'the owner said no';
    return isWaiting(row) ? 'the caller stopped waiting' : 'nobody answered within 60 seconds';
  }

  private async file(caller: Caller, { op, path, reason }: Question): Promise<Approval | undefined> {
    const { rows, audit } = this.store;
    const all = await rows.scan(APPROVALS, {});
    // Left by a process that died while it waited.
    for (const old of all)
      if (Date.now() > old.requestedAt + 2 * ANSWER_WITHIN_MS) await rows.delete(APPROVALS, old.id);
    if (all.filter(isWaiting).length >= MAX_WAITING) return undefined;
    const id = crypto.randomUUID().slice(0, 8);
    const [agent, process] = [caller.agent ?? '', caller.process?.()?.name ?? null];
    const row = { id, op, path, agent, process, reason: reason ?? null, requestedAt: Date.now(), answer: null };
    rows.insert(APPROVALS, row);
    await audit.append(caller, { op: 'ask', path, priority: 'high', detail: { request: id, asked: op, reason } });
    return row;
  }
}
