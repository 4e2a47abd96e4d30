// What `run`, `inject` and `extract` share when the workspace is a gateway's.

import { existsSync, realpathSync } from 'node:fs';
import type { Injected } from '../../../channel/inject.js';
import { extractFrom, type RemoteExtractOptions } from '../../../channel/remote-extract.js';
import { injectInto } from '../../../channel/remote-inject.js';
import type { RemoteWorkspace } from '../../../client/workspace.js';
import { sluiceHome } from '../../../workspace/catalog/home.js';
import type { TokenOptions } from '../../remote.js';
import { withProgress } from '../../terminal/interaction.js';
import { notice } from '../../terminal/output.js';
import { sizeOf } from '../../terminal/words.js';
import { amount, skipLines } from './transfers.js';

/** What is neither sent, overwritten nor shown to a command. */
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
  return withProgress(
    'Injecting',
    (onProgress) => injectInto(workspace, paths, privatePaths(options), onProgress),
    sizeOf,
  );
}

export async function extractRemotely(
  workspace: RemoteWorkspace,
  directory: string,
  options: TokenOptions & RemoteExtractOptions,
): Promise<void> {
  const result = await withProgress(
    'Extracting',
    (onProgress, clear) =>
      extractFrom(workspace, directory, privatePaths(options), {
        ...options,
        onProgress,
        onFile(file): void {
          clear();
          options.onFile?.(file);
        },
      }),
    sizeOf,
  );
  notice(`Extracted ${amount(result.files)} to ${directory}`, skipLines(result));
}
