import { SluiceError } from '../../base/errors.js';
import { registerMount } from '../../mount/registry.js';
import { probe } from '../../platform/programs.js';
import { realPath } from '../../platform/real-path.js';
import { runtimeDirectory, volatilePart } from '../../platform/runtime-directory.js';
import { findBubblewrap, isSetuid, supportsOverlay } from '../sandbox/bubblewrap/bubblewrap.js';
import type { View } from '../shared-view.js';
import type { RunTarget } from '../target.js';
import type { DirectRun } from './direct-run.js';

/** The workspace through kernel mounts alone. Closing it imports the changes. */
export async function openDirectView(
  target: RunTarget,
  command: readonly string[],
  secrets: readonly string[],
): Promise<View> {
  const bwrap = findBubblewrap() as string;
  const workspace = realPath(target.key) ?? target.key;
  const entry = registerMount({ workspace, kind: 'run', command, run: target.run });
  try {
    if (!target.isChannel && !(await supportsOverlay(bwrap, volatilePart(entry.directory)))) await checkVersion(bwrap);
    const direct = (await target.writeOut?.([...secrets, runtimeDirectory()])) as DirectRun;
    return {
      mountpoint: direct.tree,
      direct,
      scratch: entry.directory,
      joined: false,
      company: 'alone',
      lost: new AbortController().signal,
      release: async () => {},
      close: () => direct.end().finally(entry.close),
    };
  } catch (error) {
    await entry.close();
    throw error;
  }
}

/** A failed trial may only mean that /tmp can't hold an overlay, as in a container, and the run's own lies elsewhere. */
async function checkVersion(bwrap: string): Promise<void> {
  if (isSetuid(bwrap)) {
    throw new SluiceError(
      'no-direct-mode',
      `Direct mode needs overlays, and ${bwrap} is setuid, so it makes none. Nothing was run.`,
      `Where user namespaces are allowed: sudo chmod u-s ${bwrap}`,
      'Or leave out --mode direct.',
    );
  }
  const help = await probe(bwrap, ['--help']);
  if (!help.ok || help.output.includes('--overlay')) return;
  throw new SluiceError(
    'no-direct-mode',
    `Direct mode needs a bubblewrap with --overlay, and ${bwrap} is too old. Nothing was run.`,
    'Install bubblewrap 0.11 or later.',
    'Or leave out --mode direct.',
  );
}
