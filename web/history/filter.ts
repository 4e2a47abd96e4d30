import { KINDS, type Moment, type TimelineFilter } from '../../src/server/ui/protocol.js';
import { go, usePlace } from '../place.js';
import { printable } from '../words.js';

/** The timeline's filter, which lives in the address. */
export function useFilter(): TimelineFilter {
  const { kind, path, pathPart, process, run, pid, call } = usePlace();
  return {
    kind: KINDS.find((known) => known === kind) ?? 'all',
    path,
    pathPart,
    process,
    run,
    pid: Number(pid) || undefined,
    call: Number(call) || undefined,
  };
}

/** Shows the timeline, with this filter in place of the last. */
export function trace({ kind, path, pathPart, process, run, pid, call }: TimelineFilter): void {
  go({ view: 'timeline', kind, path, pathPart, process, run, pid: pid?.toString(), call: call?.toString() });
}

/** All that the same process did, or else the same run or tool call. */
export function processFilter({ run, pid, call }: Moment): TimelineFilter | undefined {
  if (pid !== null || run !== null) return { kind: 'all', run: run ?? undefined, pid: pid ?? undefined };
  return call === null ? undefined : { kind: 'all', call };
}

export function whoDid({ process, pid, tool, agent, runName }: Moment): string {
  const doer = process === null ? tool : `${process}${pid === null ? '' : ` (${pid})`}`;
  return printable([doer, agent, runName].filter(Boolean).join(' · ') || 'you');
}
