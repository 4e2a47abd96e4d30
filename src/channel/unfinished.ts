// Which files of `output/` are not whole. All of it runs inside the caller's transaction.
import { isFile } from '../fs/mode.js';
import { CHANNEL } from '../fs/policy/policy.js';
import type { Store } from '../fs/store/store.js';
import { WRITER_KILLED } from '../fs/store/tree/output-marks.js';
import type { Attr } from '../fs/vfs.js';
import { storedBelow } from '../workspace/stored-files.js';

const RUN_KILLED = 'its run was killed';

/** For a file that no one has open for writing. `isLive` says that a run may still be using the workspace. */
export async function whyUnfinished(store: Store, { ino }: Attr, isLive: boolean): Promise<string | undefined> {
  if (await store.outputMarks.isDamaged(ino)) return 'it is marked as damaged';
  const { fault, isOpen, run } = await store.outputMarks.of(ino);
  return fault ?? (isOpen ? WRITER_KILLED : run !== undefined && !isLive ? RUN_KILLED : undefined);
}

export const whyRunFailed = (exitCode: number | undefined): string =>
  exitCode === undefined ? 'its run broke off' : `its run ended with status ${exitCode}`;

/** A run has ended: what it wrote in place is whole, or with a `failure` is not. */
export function endRunOutput({ outputMarks }: Store, run: string, failure: string | undefined): Promise<void> {
  return outputMarks.changeAll(async (mark) =>
    mark.run === run ? { isOpen: mark.isOpen, fault: mark.fault ?? failure } : undefined,
  );
}

/** Before a run, while none is live: the runs that never ended were killed. */
export function holdBackAbandoned({ outputMarks }: Store): Promise<void> {
  return outputMarks.changeAll(async ({ run, fault }) =>
    run === undefined ? undefined : { fault: fault ?? RUN_KILLED },
  );
}

/**
 * For a failed run whose own writes can't be told from others: all that was written in place since it began. In direct
 * mode nothing tells a rename from a write either.
 */
export async function holdBackSince(store: Store, sinceMs: number, failure: string, isDirect: boolean): Promise<void> {
  for (const attr of (await storedBelow(store, CHANNEL.output)).values()) {
    if (!isFile(attr) || attr.ctime * 1000 + attr.ctimeNsec / 1e6 < sinceMs) continue;
    const mark = await store.outputMarks.of(attr.ino);
    if (isDirect || mark.run !== undefined)
      await store.outputMarks.set(attr.ino, { ...mark, fault: mark.fault ?? failure });
  }
}
