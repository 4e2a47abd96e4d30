import { existsSync, mkdirSync, realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { SluiceError } from '../../../base/errors.js';
import { Workspace } from '../../../sdk/node/workspace.js';
import { realDirectory } from '../../../workspace/base.js';
import {
  deleteWorkspace,
  type Entry,
  localPath,
  markUsed,
  protectionOf,
  referenceTo,
} from '../../../workspace/catalog/catalog.js';
import { lossOnRemoval } from '../../losses.js';
import { keyFor, openWorkspace, workspaceWord } from '../../open.js';
import { millisecondsOption } from '../../option-values.js';
import { type AccessOptions, exitWith, SCOPE_NEEDS_CHANNEL } from '../../syntax/define.js';
import { notice, print } from '../../terminal/output.js';
import { exec } from '../run/exec.js';

interface Options extends AccessOptions {
  base?: string;
  freeze?: boolean;
  channel?: boolean;
  force?: boolean;
  command?: string;
  backend?: 'fuse' | 'nfs';
  syncRemoteUrl?: string;
}

export async function init(chosenId: string | undefined, options: Options): Promise<void> {
  const id = chosenId ?? `agent-${Math.floor(Date.now() / 1000)}`;
  const path = localPath(id);
  const { channel, freeze, policy, scope, ttl } = options;
  if (freeze && options.base === undefined)
    throw new SluiceError('usage', '--freeze needs a project to store.', 'Add --base DIR.');
  const base = options.base === undefined ? undefined : realDirectory(options.base);
  const settings = { base, channel, policy, scope, ttl };
  millisecondsOption(ttl, '--ttl');
  const url = options.syncRemoteUrl;
  if (url !== undefined)
    await (await import('./sync.js')).checkRemote(url, base !== undefined, { channel, freeze, policy, scope, ttl });
  if (existsSync(path)) {
    if (!options.force) {
      const cure = 'Choose another id, or add --force to replace it and lose what it holds.';
      throw new SluiceError('workspace-exists', `The workspace ${id} already exists.`, cure);
    }
    // A trial, so that nothing is deleted for a replacement that can't be made.
    await (await Workspace.open({ ...settings, ...keyFor(':memory:'), path: ':memory:' })).close();
    await refuseToLoseOutput({ id, path: realpathSync(path) });
    await deleteWorkspace(path);
  }
  mkdirSync(dirname(path), { recursive: true });
  const workspace = await openWorkspace({ ...settings, freeze, path }).catch(async (error) => {
    // A half-frozen workspace would show the live project.
    if (freeze) await deleteWorkspace(path);
    throw error;
  });
  await workspace.close();
  const synced =
    url === undefined ? '' : `, ${await (await import('./sync.js')).linkNew({ id, path: realpathSync(path) }, url)}`;
  if (channel) markUsed(path, process.cwd());
  const kind = workspace.base === undefined ? '' : `, a ${freeze ? 'frozen ' : ''}view of ${workspace.base}`;
  const protection = protectionOf(path) === 'encrypted' ? ', encrypted' : '';
  await print(`Created ${path}${channel ? ', a channel' : kind}${protection}${synced}`);
  if (scope === 'task' && !channel) notice(SCOPE_NEEDS_CHANNEL);
  if (referenceTo({ id, path: realpathSync(path) }) !== id) {
    notice(`From here, run and apply need this workspace's path instead of its id.`);
  }
  const { command, backend } = options;
  if (command !== undefined) await exitWith(() => exec(path, ['/bin/sh', '-c', command], { backend }));
}

async function refuseToLoseOutput(entry: Entry): Promise<void> {
  const loss = await lossOnRemoval(entry);
  if (loss?.code !== 'unextracted-output') return;
  throw new SluiceError(loss.code, loss.cause, loss.cure, `Or lose it:    sluice rm ${workspaceWord(entry)} --force`);
}
