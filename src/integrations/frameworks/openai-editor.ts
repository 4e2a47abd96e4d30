import { isUtf8 } from 'node:buffer';
import { type ApplyPatchOperation, type ApplyPatchResult, applyDiff, type Editor } from '@openai/agents';
import { errorMessage, FsError } from '../../base/errors.js';
import { canonicalPath, parentPath } from '../../base/paths.js';
import { DEFAULT_AGENT } from '../../fs/paths/actor.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import { contextOf, type ToolOptions } from '../tools/toolset.js';

/** An `Editor` for `applyPatchTool`. Each operation is recorded as an `apply_patch` tool call. */
export function sluiceEditor(workspace: Workspace, options?: Pick<ToolOptions, 'agent'>): Editor {
  const { agent, locate } = contextOf(workspace, options?.agent ?? DEFAULT_AGENT);
  const { fs, tools } = agent;

  async function attempt({ type, path }: ApplyPatchOperation, work: () => Promise<void>): Promise<ApplyPatchResult> {
    try {
      await tools.wrap('apply_patch', work, { parameters: { type, path } });
      return { status: 'completed' };
    } catch (error) {
      return { status: 'failed', output: errorMessage(error) };
    }
  }

  async function update(path: string, diff: string, moveTo: string): Promise<void> {
    const bytes = await fs.readFile(path);
    if (!isUtf8(bytes)) throw new FsError('EINVAL', 'only UTF-8 text can be patched').at('open', path);
    const before = bytes.toString();
    const after = applyDiff(before, diff);
    if (canonicalPath(moveTo) !== canonicalPath(path)) {
      await fs.mkdir(parentPath(canonicalPath(moveTo)), { recursive: true });
      await fs.rename(path, moveTo, { overwrite: false });
    }
    // Neither of these loses what somebody else has written since the file was read.
    await (before === '' ? fs.appendFile(moveTo, after) : fs.edit(moveTo, before, after));
  }

  return {
    createFile: (operation) =>
      attempt(operation, () =>
        fs.writeFile(locate(operation.path), applyDiff('', operation.diff, 'create'), { flag: 'wx' }),
      ),
    updateFile: (operation) =>
      attempt(operation, () =>
        update(locate(operation.path), operation.diff, locate(operation.moveTo || operation.path)),
      ),
    deleteFile: (operation) => attempt(operation, () => fs.unlink(locate(operation.path))),
  };
}
