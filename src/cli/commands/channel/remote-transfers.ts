// What `run`, `inject` and `extract` share when the workspace is a gateway's.

import { existsSync, realpathSync } from 'node:fs';
import { type ExtractOptions, extract } from '../../../channel/extract.js';
import { type Injected, inject } from '../../../channel/inject.js';
import { remoteChannel } from '../../../channel/remote.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import { sluiceHome } from '../../../workspace/catalog/home.js';
import type { TokenOptions } from '../../remote.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice } from '../../terminal/output.js';
import { sizeOf } from '../../terminal/words.js';
import { amount, skipLines } from './transfers.js';

/** The host paths that are never injected, overwritten or shown to a command. */
export function privatePaths({ tokenFile }: TokenOptions): string[] {
  const paths = tokenFile === undefined ? [sluiceHome()] : [sluiceHome(), tokenFile];
  // A pipe, such as /dev/fd/63, has no real path.
  return paths.flatMap((path) =>
    existsSync(path) && !/^\/(dev\/(fd|stdin)|proc)\b/.test(path) ? realpathSync(path) : [],
  );
}

export function injectRemotely(
  workspace: RemoteWorkspace,
  paths: string[],
  options: TokenOptions,
): Promise<Injected[]> {
  const channel = remoteChannel(workspace, privatePaths(options));
  return withProgress('Injecting', (onProgress) => inject(channel, paths, { onProgress }), sizeOf);
}

export async function extractRemotely(
  workspace: RemoteWorkspace,
  directory: string,
  options: TokenOptions & ExtractOptions,
): Promise<void> {
  const channel = remoteChannel(workspace, privatePaths(options));
  const result = await withProgress(
    'Extracting',
    (onProgress, clear) => {
      const onFile: ExtractOptions['onFile'] = (file) => {
        clear();
        options.onFile?.(file);
      };
      return extract(channel, directory, { ...options, onProgress, onFile });
    },
    sizeOf,
  );
  notice(`Extracted ${amount(result.files)} to ${directory}`, skipLines(result));
}
