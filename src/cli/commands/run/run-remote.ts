import { errorMessage, SluiceError } from '../../../base/errors.js';
import { DEFAULT_AGENT } from '../../../fs/paths/actor.js';
import type { RunOptions } from '../../../run/options.js';
import { runRemote } from '../../../run/remote-target.js';
import { connectTo, refuseWithUrl, type TokenOptions } from '../../remote.js';
import type { AccessOptions } from '../../syntax/define.js';
import { explain } from '../../terminal/failure.js';
import { notice } from '../../terminal/output.js';
import { extractRemotely, injectRemotely, privatePaths } from '../channel/transfers.js';

interface Options extends AccessOptions, TokenOptions {
  freeze?: boolean;
  input?: string[];
  output?: string;
  partial?: boolean;
  overwrite?: boolean;
}

/** A tenant's token passes every rule, so it only moves files in and out, and the run gets an agent's token. */
export async function runAt(
  url: string,
  token: string,
  words: string[],
  options: Options,
  sandbox: RunOptions,
): Promise<number> {
  const { input, output, policy, scope, ttl, freeze } = options;
  refuseWithUrl(
    {
      '--policy': policy,
      '--scope': scope,
      '--ttl': ttl,
      '--freeze': freeze,
      '--mode direct': sandbox.mode === 'direct',
    },
    "The gateway keeps the workspace's settings. Leave it out.",
  );
  const command = words.length > 0 ? words : [process.env.SHELL || '/bin/sh'];
  const hidden = privatePaths(options);
  const workspace = await connectTo(url, token);
  if ((await workspace.info()).agent) {
    const forOwners = { '--input': input, '--output': output, '--agent': sandbox.agent };
    const [given] = Object.entries(forOwners).find(([, value]) => value !== undefined) ?? [];
    if (given)
      throw new SluiceError('usage', `${given} needs the tenant's token, and this is an agent's.`, 'Leave it out.');
    return runRemote(workspace, command, hidden, sandbox);
  }
  if (input) await injectRemotely(workspace, input, options);
  const granted = await workspace.createToken({ agent: sandbox.agent ?? DEFAULT_AGENT });
  const exitCode = await runRemote(await connectTo(url, granted.token), command, hidden, sandbox).finally(() =>
    workspace
      .revokeToken(granted.id)
      .catch((error) => notice(`Could not revoke the run's token: ${errorMessage(error)}`)),
  );
  if (output === undefined) return exitCode;
  await extractRemotely(workspace, output, {
    tokenFile: options.tokenFile,
    partial: options.partial,
    overwrite: options.overwrite,
  }).catch((error: unknown) => {
    const { code, message, cures } = explain(error);
    const cause = `The command ended with status ${exitCode}, but its output could not be extracted. ${message}`;
    throw new SluiceError(code, cause, ...cures);
  });
  return exitCode;
}
