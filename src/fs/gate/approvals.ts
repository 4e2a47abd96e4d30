import { sleep } from '../../base/clock.js';
import { remedy, SluiceError } from '../../base/errors.js';
import { canonicalPath, isWithin, parentPath } from '../../base/paths.js';
import type { AnswerOptions, ApprovalRequest } from '../approval-request.js';
import { fromWorkspace, OPS } from '../policy/policy.js';
import type { Question } from '../policy/refusal.js';
import type { Store } from '../store/store.js';
import { APPROVALS, type Approval } from '../store/tables.js';
import type { Caller } from '../vfs.js';

export const ANSWER_WITHIN_MS = 60_000;
const STANDING_MS = 3600_000;
const POLL_MS = 50;
/** Further calls are refused at once, so that an agent can't bury the owner. */
const MAX_WAITING = 100;

type Answer = 'approve' | 'deny';

interface StandingAnswer {
  readonly request: string;
  readonly answer: Answer;
  readonly op: string;
  readonly below: string;
  readonly caller: Pick<Caller, 'agent' | 'run'>;
  readonly until: number;
}

/** Resolves to true to approve, or false to deny. Anything else leaves the request for `approve` or `deny`. */
export type OnApproval = (request: ApprovalRequest) => boolean | undefined | Promise<boolean | undefined>;

const isWaiting = (row: Approval): boolean => row.answer === null && Date.now() < row.requestedAt + ANSWER_WITHIN_MS;

const refusalFor = (answer: Answer): string | undefined => (answer === 'approve' ? undefined : 'the owner said no');

/** A rename or a link also has a second path, which could be anywhere. A paused agent has none. */
export const mayAnswerBelow = (op: string): boolean => (OPS as readonly string[]).includes(op);

function directoryOf({ op, path }: Approval, given: string): string {
  if (!mayAnswerBelow(op))
    throw new SluiceError('usage', `A request to ${op} can't be answered for a directory.`, 'Answer it by itself.');
  const directory = [given, fromWorkspace(given)]
    .map((each) => canonicalPath(`/${each}`))
    .find((each) => isWithin(path, each));
  // Taken from the root, `.` would mean everything.
  if (directory !== undefined && !/^$|(^|\/)\.\.?(\/|$)/.test(given)) return directory;
  throw new SluiceError(
    'usage',
    `${path} is not below "${given}".`,
    `Name a directory that holds it, such as ${parentPath(path)}.`,
  );
}

function toRequest({ answer: _answer, requestedAt, ...row }: Approval): ApprovalRequest {
  return { ...row, requestedAt: new Date(requestedAt), expiresAt: new Date(requestedAt + ANSWER_WITHIN_MS) };
}

/** Calls that wait for the owner. They are rows, so the answer can come from any process. */
export class Approvals {
  /** Kept by the process that serves the agent, so none outlasts its run. */
  private standing: StandingAnswer[] = [];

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

  answer(id: string, answer: Answer, options: AnswerOptions = {}): Promise<void> {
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
      const below = options.below === undefined ? undefined : directoryOf(row, options.below);
      // No request's own path ends with a slash, so the waiting call can tell an answer for a directory.
      rows.replace(APPROVALS, row, { ...row, answer, path: below === undefined ? row.path : `${below}/` });
      await audit.append(this.owner, {
        op: answer,
        path: row.path,
        priority: 'high',
        detail: { request: id, asked: row.op, below },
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
    const standing = this.standingFor(caller, question);
    if (standing) return refusalFor(await transactor.run('write', () => this.apply(standing, question)));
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
    while (latest && isWaiting(latest) && !caller.hasGivenUp?.() && !this.standingFor(caller, question)) {
      await sleep(POLL_MS);
      latest = await transactor.run('read', async () => rows.get(APPROVALS, row.id));
    }
    const answer = await transactor.run('write', async () => {
      const last = await rows.get(APPROVALS, row.id);
      await rows.delete(APPROVALS, row.id);
      if (last?.answer && last.path !== row.path) this.keep(caller, last, last.answer);
      const later = last?.answer ? undefined : this.standingFor(caller, question);
      return later ? this.apply(later, question) : last?.answer;
    });
    if (answer) return refusalFor(answer);
    return isWaiting(row) ? 'the caller stopped waiting' : 'nobody answered within 60 seconds';
  }

  private keep({ agent, run }: Caller, { id, op, path }: Approval, answer: Answer): void {
    const until = run === undefined ? Date.now() + STANDING_MS : Infinity;
    this.standing = this.standing.filter((other) => other.until > Date.now());
    this.standing.push({ request: id, answer, op, below: path.slice(0, -1), caller: { agent, run }, until });
  }

  /** The latest counts. */
  private standingFor({ agent, run }: Caller, { op, path }: Question): StandingAnswer | undefined {
    return this.standing.findLast(
      (each) =>
        each.op === op &&
        each.caller.agent === agent &&
        each.caller.run === run &&
        each.until > Date.now() &&
        isWithin(path, each.below),
    );
  }

  private async apply({ request, answer, below }: StandingAnswer, { op, path }: Question): Promise<Answer> {
    await this.store.audit.append(this.owner, { op: answer, path, detail: { request, asked: op, below } });
    return answer;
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
