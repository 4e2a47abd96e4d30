import { FsError } from '../../base/errors.js';
import { isWithin } from '../../base/paths.js';
import { META, USAGE, type Used } from './tables.js';
import type { Rows } from './transactions/rows.js';

export interface Quota {
  /** A canonical path from the workspace's root; `/` is the whole workspace. */
  readonly prefix: string;
  readonly bytes?: number;
  readonly inodes?: number;
  readonly openFiles?: number;
  /** The soft limit, as a fraction of the hard ones. */
  readonly warnAt?: number;
  /** What lies here doesn't count towards the quotas above. */
  readonly isApart?: boolean;
}

interface QuotaNotice {
  readonly path: string;
  readonly prefix: string;
  readonly resource: 'bytes' | 'inodes' | 'openFiles' | 'toolCallBytes';
  readonly limit: number;
  /** What was refused, if not a write. */
  readonly op?: string;
}

export class QuotaExceeded extends FsError {
  constructor(readonly notice: QuotaNotice) {
    super('EDQUOT', `the quota of ${notice.limit} ${notice.resource} on ${notice.prefix} is used up`);
  }
}

const QUOTAS_KEY = 'quotas';
const DEFAULT_WARN_AT = 0.8;
const RESOURCES = ['bytes', 'inodes'] as const;

const isNear = (count: number, limit: number | undefined, { warnAt = DEFAULT_WARN_AT }: Quota): boolean =>
  limit !== undefined && count >= limit * Math.min(1, warnAt);

/**
 * Counts what lies under each quota, in the transaction that changes it. Every name counts as an inode and for its
 * file's whole length, holes included, and so does an unlinked file while it is open. Without quotas it does nothing.
 */
export class Usage {
  /** Soft limits that have been crossed, for the gate to record. */
  warnings: QuotaNotice[] = [];
  /** Longest prefix first. */
  private quotas: readonly Quota[] | undefined;
  /** Each count as it was when an operation first charged it. */
  private readonly atStart = new Map<string, { operation: number; used: Used }>();
  private sums: Map<string, { bytes: number; inodes: number }> | undefined;
  private latest: { quotas: readonly Quota[]; path: string; found: readonly Quota[] } | undefined;

  constructor(private readonly rows: Rows) {
    rows.onReset(() => {
      this.quotas = undefined;
    });
  }

  async all(): Promise<readonly Quota[]> {
    this.quotas ??= JSON.parse((await this.rows.get(META, QUOTAS_KEY))?.value ?? '[]') as Quota[];
    return this.quotas;
  }

  /** False only when it is known that there is nothing to count. */
  get mayCount(): boolean {
    return this.quotas?.length !== 0;
  }

  /** The quotas that count a path, innermost first. */
  async covering(path: string): Promise<readonly Quota[]> {
    return this.among(this.quotas ?? (await this.all()), path);
  }

  /** Remembers its last answer, since one file is charged many times in a row. */
  private among(quotas: readonly Quota[], path: string): readonly Quota[] {
    if (this.latest?.quotas === quotas && this.latest.path === path) return this.latest.found;
    const found: Quota[] = [];
    for (const quota of quotas) {
      if (!isWithin(path, quota.prefix)) continue;
      found.push(quota);
      if (quota.isApart) break;
    }
    this.latest = { quotas, path, found };
    return found;
  }

  async used(prefix: string): Promise<Used> {
    return (await this.rows.get(USAGE, prefix)) ?? { prefix, bytes: 0, inodes: 0 };
  }

  /** Fails past a quota, unless the operation as a whole takes no more than it gave back. */
  async charge(path: string, bytes: number, inodes: number, enforce = true): Promise<void> {
    const { operation } = this.rows;
    for (const quota of this.among(this.quotas ?? (await this.all()), path)) {
      const { prefix } = quota;
      const sum = this.sums?.get(prefix);
      if (sum) {
        sum.bytes += bytes;
        sum.inodes += inodes;
        continue;
      }
      const old = this.rows.peek(USAGE, prefix) ?? (await this.rows.get(USAGE, prefix));
      const before = old ?? { prefix, bytes: 0, inodes: 0 };
      const after = { prefix, bytes: before.bytes + bytes, inodes: before.inodes + inodes };
      if (this.atStart.get(prefix)?.operation !== operation) this.atStart.set(prefix, { operation, used: before });
      if (enforce && (isNear(after.bytes, quota.bytes, quota) || isNear(after.inodes, quota.inodes, quota)))
        this.check(path, quota, before, after);
      this.rows.replace(USAGE, old, after);
    }
  }

  /** Refuses early what would only be refused after much work. */
  async checkRoom(path: string, bytes: number): Promise<void> {
    for (const { prefix, bytes: limit = Infinity } of await this.covering(path)) {
      if (bytes > 0 && (await this.used(prefix)).bytes + bytes > limit)
        throw new QuotaExceeded({ path, prefix, resource: 'bytes', limit });
    }
  }

  /** How much more could follow `bytes` at a path before the next limit, soft or hard. */
  async roomAfter(path: string, bytes: number): Promise<number> {
    let room = Infinity;
    for (const { prefix, bytes: limit = Infinity, warnAt = DEFAULT_WARN_AT } of await this.covering(path)) {
      const [used, soft] = [(await this.used(prefix)).bytes + bytes, limit * Math.min(1, warnAt)];
      room = Math.min(room, (used < soft ? soft : limit) - used);
    }
    return room;
  }

  /** What `chargeAll` charges is added up, and no stored count changes. */
  async tally(chargeAll: () => Promise<void>): Promise<Used[]> {
    const sums = new Map((await this.all()).map(({ prefix }) => [prefix, { prefix, bytes: 0, inodes: 0 }]));
    this.sums = sums;
    try {
      if (sums.size > 0) await chargeAll();
    } finally {
      this.sums = undefined;
    }
    return [...sums.values()];
  }

  correct(used: Used): Promise<void> {
    return this.rows.put(USAGE, used);
  }

  /** Starts every count at zero; the caller then charges all that is stored. */
  async restart(quotas: readonly Quota[]): Promise<void> {
    for (const { prefix } of await this.all()) await this.rows.delete(USAGE, prefix);
    this.quotas = quotas.toSorted((a, b) => b.prefix.length - a.prefix.length);
    await this.rows.put(META, { key: QUOTAS_KEY, value: JSON.stringify(this.quotas) });
  }

  private check(path: string, quota: Quota, before: Used, after: Used): void {
    const start = this.atStart.get(quota.prefix)?.used as Used;
    for (const resource of RESOURCES) {
      const limit = quota[resource];
      if (limit === undefined || after[resource] <= Math.max(start[resource], before[resource])) continue;
      if (after[resource] > limit)
        throw new QuotaExceeded({
          path,
          prefix: quota.prefix,
          resource,
          limit,
        });
      const soft = limit * (quota.warnAt ?? DEFAULT_WARN_AT);
      if (Math.max(start[resource], before[resource]) >= soft || after[resource] < soft) continue;
      this.warnings.push({ path, prefix: quota.prefix, resource, limit });
      this.rows.onUndo(() => this.warnings.pop());
    }
  }
}
