import type { IFileSystem } from 'just-bash';
import { AgentFS, type AgentFSOptions } from '../../sdk/agentfs/agentfs.js';
import type { FileSystem } from '../../sdk/workspace-api.js';
import { type AgentFsHandle, AgentFsWrapper } from './just-bash-filesystem.js';

export type { FileSystem } from '../../sdk/workspace-api.js';
export { type AgentFsHandle, type AgentFsOptions, AgentFsWrapper } from './just-bash-filesystem.js';

/** A filesystem for just-bash: on `workspace.agent(name)`, an `AgentFS`, its `fs`, or the options to open one. */
export async function agentfs(
  source: AgentFsHandle | FileSystem | AgentFSOptions,
  mountPoint?: string,
): Promise<IFileSystem> {
  return new AgentFsWrapper({ fs: await handleOf(source), mountPoint });
}

async function handleOf(source: AgentFsHandle | FileSystem | AgentFSOptions): Promise<AgentFsHandle> {
  if (typeof source !== 'object' || source === null) return AgentFS.open(source);
  if ('fs' in source) return source;
  return 'readFile' in source ? { fs: source } : AgentFS.open(source);
}
