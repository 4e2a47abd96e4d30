import type { ApplyOptions, ApplyResult } from '../../review/apply/apply.js';
import { ApplyRefused, type Objection } from '../../review/apply/refusal.js';
import type { Reviewed } from './reviewed.js';

/** What an apply would do once the person has trusted the files that need it, and which those are. */
export async function dryRun(
  workspace: Reviewed,
  options: ApplyOptions,
): Promise<{ plan: ApplyResult | ApplyRefused; untrusted: readonly Objection[] }> {
  const tryOut = (trust: boolean): Promise<ApplyResult | ApplyRefused> =>
    workspace.apply({ ...options, trust, dryRun: true }).catch((error) => {
      if (error instanceof ApplyRefused) return error;
      throw error;
    });
  const first = await tryOut(false);
  if (!(first instanceof ApplyRefused)) return { plan: first, untrusted: [] };
  return { plan: first.conflicts.length === 0 ? await tryOut(true) : first, untrusted: first.untrusted };
}
