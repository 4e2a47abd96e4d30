// The background process of `sluice mount`. It reports once, that it is ready or why not, and is then on its own.
import { once } from 'node:events';
import { type MountRequest, serveMount } from './commands/run/serve-mount.js';
import { adoptKey, type GivenKey } from './given-key.js';
import { explain, printFailure } from './terminal/failure.js';

export interface MountReport {
  readonly failure?: { readonly code: string; readonly message: string; readonly cures: readonly string[] };
}

function report(message: MountReport): void {
  // The parent hangs up once it has heard, and may have been killed before.
  if (process.connected) process.send?.(message, () => {});
}

try {
  const [{ token, ...key }] = (await once(process, 'message')) as [GivenKey & { token?: string }];
  adoptKey(key);
  await serveMount(JSON.parse(process.argv[2] as string) as MountRequest, () => report({}), token);
} catch (error) {
  process.exitCode = 1;
  const { code, message, cures } = explain(error);
  if (process.connected) report({ failure: { code, message, cures } });
  else printFailure(error);
}
