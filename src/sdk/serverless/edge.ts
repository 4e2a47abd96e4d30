// `sluicefs` on an edge runtime, which has neither native modules nor a disk.

export { SluiceError } from '../../base/errors.js';
export { AgentFS } from '../agentfs/connected.js';
export { Filesystem, KvStore, ToolCalls } from '../workspace-api.js';
