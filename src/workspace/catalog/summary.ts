// What a list shows of a workspace, and a note of it, so that only those that have changed are opened again.
import { mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { readSmallFile } from '../../platform/files.js';
import type { WorkspaceCore } from '../core.js';
import { summaryNote } from './catalog.js';

export interface Activity {
  /** The known agent that a run started last. */
  readonly agent: string | null;
  /** An agent's words, or anyone's. */
  readonly lastPrompt: string | null;
}

export interface Summary extends Activity {
  /** Unapplied changes that git doesn't ignore, or a channel's unextracted files. Null if they can't be counted. */
  readonly changes: number | null;
  readonly homeSize: number;
}

export function readActivity(core: WorkspaceCore): Promise<Activity> {
  return core.read(async () => {
    const agent = await core.store.setting<{ name?: unknown } | null>('last_agent');
    const prompt = (await core.store.snapshots.list()).findLast(({ kind }) => kind === 'prompt');
    return { agent: typeof agent?.name === 'string' ? agent.name : null, lastPrompt: prompt?.label ?? null };
  });
}

/** The noted summary if the file is as it was then, and else a new one. Notes are in the clear. */
export async function withNotedSummary(path: string, summarize: () => Promise<Summary>): Promise<Summary> {
  const stamp = stampOf(path);
  const noted = readNote(path);
  if (noted?.stamp === stamp) return noted.summary;
  const summary = await summarize();
  if (summary.changes === null) return summary;
  try {
    mkdirSync(dirname(summaryNote(path)), { recursive: true, mode: 0o700 });
    writeFileSync(summaryNote(path), JSON.stringify({ stamp, summary }), { mode: 0o600 });
  } catch {
    // A list is wanted most when the disk is full.
  }
  return summary;
}

function readNote(path: string): { stamp: string; summary: Summary } | undefined {
  try {
    return JSON.parse(readSmallFile(summaryNote(path)) ?? '');
  } catch {
    return undefined;
  }
}

/** Any reader makes an empty log, so only one with something in it counts. */
function stampOf(path: string): string {
  const stats = [path, `${path}-wal`].map((file) => statSync(file, { bigint: true, throwIfNoEntry: false }));
  return stats.map((stat) => (stat?.size ? `${stat.ino}:${stat.size}:${stat.mtimeNs}` : '')).join();
}
