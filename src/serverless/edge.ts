// `sluicefs` on an edge runtime, which has neither native modules nor a disk.
export { AgentFS } from '../sdk/connected-agentfs.js';
export { Filesystem, KvStore, ToolCalls } from '../sdk/faces.js';
export { SluiceError } from '../vfs/errors.js';
