import { join } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import { registerMount } from '../../mount/registry.js';
import { runtimeDirectory, volatilePart } from '../../mount/runtime-directory.js';
import { probe } from '../../platform/programs.js';
import { realPath } from '../../platform/real-path.js';
import { isSetuid, supportsOverlay } from '../sandbox/bubblewrap/bubblewrap.js';
import type { Mount } from '../sandbox/bubblewrap/layout.js';
import type { RunSpec } from '../sandbox/spec.js';
import type { View } from '../shared-view.js';
import type { DirectRun } from './direct-run.js';

/** The workspace through kernel mounts alone. Closing it imports the changes. */
export async function openDirectView(
  spec: RunSpec,
  begin: NonNullable<RunSpec['direct']>,
  secrets: readonly string[],
  bwrap: string,
): Promise<View> {
  const workspace = realPath(spec.workspaceFile) ?? spec.workspaceFile;
  const entry = registerMount({ workspace, kind: 'run', command: spec.command, run: spec.run });
  try {
    if (!spec.channel && !(await supportsOverlay(bwrap, volatilePart(entry.directory)))) await checkVersion(bwrap);
    const direct = await begin([...secrets, runtimeDirectory()]);
    return {
      mountpoint: direct.tree,
      mountsAt: (place) => mountsOf(spec, direct, place),
      scratch: entry.directory,
      joined: false,
      lost: new AbortController().signal,
      release: async () => {},
      close: () => direct.end().finally(entry.close),
    };
  } catch (error) {
    await entry.close();
    throw error;
  }
}

function mountsOf({ root, channel }: RunSpec, { tree, work, outsideGit, readOnly }: DirectRun, place: string): Mount[] {
  if (place !== root) return [{ kind: 'overlay', at: place, source: place, ...outsideGit }];
  if (!channel) return [{ kind: 'overlay', at: root, source: root, upper: tree, work }];
  // One bind for all that is writable, so that a rename from scratch/ to output/ stays atomic.
  return [
    { kind: 'view', at: root, source: tree },
    ...readOnly.map((area): Mount => ({ kind: 'read-only', at: join(root, area), source: join(tree, area) })),
  ];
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
