import type { Key, Table } from './driver.js';

export type KeyPart = number | string;

export interface Slot {
  readonly first: KeyPart;
  readonly second: KeyPart | undefined;
  row: object | undefined;
  /** As the database has it. A row that comes and goes while this is absent never reaches the database. */
  stored: object | undefined;
  isDirty: boolean;
}

/** The rows that share the first part of a two-part key, or all rows of a table with a one-part key. */
interface Group {
  readonly slots: Map<KeyPart, Slot>;
  /** Every row is here, so a miss needs no query. */
  isComplete: boolean;
}

/** Stands for a stored row that was never read. */
export const UNREAD = {};

export const keyOf = ({ first, second }: Slot): Key => (second === undefined ? [first] : [first, second]);

/** What is known in memory of one table. */
export class TableCache {
  dirty: Slot[] = [];
  size = 0;
  misses = 0;
  private readonly groups = new Map<KeyPart, Group>();
  private whole: Group | undefined;
  private readonly firstField: string;
  private readonly secondField: string | undefined;

  constructor(readonly table: Table) {
    this.firstField = table.columns[0]?.field as string;
    this.secondField = table.keyLength > 1 ? table.columns[1]?.field : undefined;
  }

  findGroup(first: KeyPart): Group | undefined {
    return this.secondField === undefined ? this.whole : this.groups.get(first);
  }

  group(first: KeyPart): Group {
    let group = this.findGroup(first);
    if (group) return group;
    group = { slots: new Map(), isComplete: false };
    if (this.secondField === undefined) this.whole = group;
    else this.groups.set(first, group);
    this.size++;
    return group;
  }

  /** Finds or makes the slot for a key. `stored`, the row in the database, is used only for a new slot. */
  slot(first: KeyPart, second: KeyPart | undefined, stored: object | undefined): Slot {
    const { slots } = this.group(first);
    let slot = slots.get(second ?? first);
    if (slot) return slot;
    slot = { first, second, row: stored, stored, isDirty: false };
    slots.set(second ?? first, slot);
    this.size++;
    return slot;
  }

  slotFor(row: object, stored: object | undefined): Slot {
    const fields = row as Record<string, KeyPart>;
    return this.slot(
      fields[this.firstField] as KeyPart,
      this.secondField === undefined ? undefined : fields[this.secondField],
      stored,
    );
  }

  /** The dirty rows are on their way to the database. */
  markStored(): void {
    if (!this.table.cached) this.clear();
    for (const slot of this.dirty) {
      slot.stored = slot.row;
      slot.isDirty = false;
      const group = slot.row ? undefined : this.findGroup(slot.first);
      if (group?.isComplete && group.slots.delete(slot.second ?? slot.first)) this.size--;
    }
    this.dirty = [];
  }

  clear(): void {
    this.groups.clear();
    this.whole = undefined;
    this.dirty = [];
    this.size = this.misses = 0;
  }
}
