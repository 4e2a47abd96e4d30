import { once } from 'node:events';
import { fstatSync, realpathSync } from 'node:fs';
import { SluiceError } from '../../../base/errors.js';
import { isWithin } from '../../../base/paths.js';
import { connect } from '../../../client/workspace.js';
import { IS_WINDOWS } from '../../../platform/platform.js';
import type { Change } from '../../../review/diff/change.js';
import type { Resolution } from '../../../review/diff/merge.js';
import type { UpdateResult } from '../../../review/update/update.js';
import { RemotePool } from '../../../server/ui/remote/pool.js';
import type { Reviewed, ReviewedPool } from '../../../server/ui/reviewed.js';
import { servePage } from '../../../server/ui/server.js';
import { WorkspacePool } from '../../../server/ui/workspace-pool.js';
import { findWorkspace, latestWorkspace, listWorkspaces, projectOf } from '../../../workspace/catalog/catalog.js';
import { describeLosses, lossOfOutput, refuseIfInUse } from '../../losses.js';
import { ANY_KIND, openWorkspace, withWorkspace, workspaceWord } from '../../open.js';
import { isUrl, refuseKeys, type TokenOptions, takeToken } from '../../remote.js';
import { interruption } from '../../signals.js';
import { fold } from '../../terminal/changes.js';
import { notice, printLines } from '../../terminal/output.js';
import { describeResolved, describeUnpinned, describeUpdate } from '../../terminal/updates.js';

/** The page asks again by itself, and should soon say that the gateway is away. */
const PAGE_RETRIES = 3;

export async function ui(reference: string | undefined, options: TokenOptions & { port?: number }): Promise<void> {
  const pool = await (isUrl(reference) ? remotePool(reference, options) : localPool(reference));
  refuseExposedOutput();
  const stopped = once(interruption({ mustFinish: true }), 'abort');
  const page = await servePage(pool, { checkDiscard, fold, reportUpdate }, options.port ?? 0);
  try {
    // No browser is started: the link would be in its arguments.
    await printLines([page.link]);
    notice('Open this link in a browser, and keep it to yourself. Press Ctrl-C to stop.');
    await stopped;
  } finally {
    await page.close();
  }
}

async function localPool(reference: string | undefined): Promise<ReviewedPool> {
  const first = reference === undefined ? latestWorkspace() : findWorkspace(reference, { unique: true });
  // A missing key is better said here than in the page.
  if (first && reference !== undefined) await withWorkspace(first, async () => {}, ANY_KIND);
  return new WorkspacePool(first, ({ path }) => openWorkspace({ path, create: false }, ANY_KIND));
}

function remotePool(url: string, options: TokenOptions): Promise<ReviewedPool> {
  refuseKeys(options);
  return RemotePool.open(connect(url, { token: takeToken(options), retries: PAGE_RETRIES }));
}

/** A sandbox can read most of the machine. It has a /tmp of its own, into which only its project is brought. */
function refuseExposedOutput(): void {
  if (IS_WINDOWS || !fstatSync(process.stdout.fd).isFile()) return;
  const file = realpathSync('/dev/stdout');
  const projects = [process.cwd(), ...listWorkspaces().flatMap(({ path }) => projectOf(path) ?? [])];
  if (isWithin(file, '/tmp') && !projects.some((project) => isWithin(file, project))) return;
  throw new SluiceError(
    'exposed-token',
    `The link would be written to ${file}, where a sandboxed agent could read its token.`,
    'Print it to a terminal or a pipe, or to a file in /tmp that is outside every project.',
  );
}

async function checkDiscard(workspace: Reviewed, changes: readonly Change[]): Promise<string[]> {
  if (workspace.isChannel) await refuseIfInUse(workspace, workspace);
  const chosen = new Set(changes.map(({ path }) => path));
  const output = (await workspace.unextracted()).filter((path) => chosen.has(path));
  const loss = lossOfOutput(workspace, output);
  return [...(loss ? [loss.cause, loss.cure] : []), ...describeLosses(changes)];
}

function reportUpdate(workspace: Reviewed, result: UpdateResult, resolution: Resolution | undefined): string[] {
  const outcome = describeUpdate(result, workspace.id, workspaceWord(workspace));
  if (result.outcome !== 'updated') return [outcome];
  const settled = result.settled.map((conflict) => describeResolved(conflict, resolution));
  return [outcome, ...settled, ...(result.unpinned.length > 0 ? [describeUnpinned(result.unpinned)] : [])];
}
