import { mutex } from '../../base/mutex.js';
import type { Workspace } from '../../sdk/node/workspace.js';
import type { Definition } from './definition.js';

/** Takes a snapshot before each changing call. Such calls run one at a time, so that each can be undone alone. */
export function undoable(workspace: Workspace, definitions: readonly Definition[]): Definition[] {
  const exclusively = mutex();

  async function afterSnapshot(label: string, call: () => Promise<string>): Promise<string> {
    const snapshot = await workspace.snapshotBeforeCall(label);
    try {
      return await call();
    } catch (error) {
      // A failed call leaves nothing to take back. Its own error matters more than one from here.
      await workspace.deleteSnapshots([snapshot]).catch(() => {});
      throw error;
    }
  }

  const wrap = (definition: Definition): Definition => ({
    ...definition,
    run(args, context) {
      const label = `${definition.name} ${args.path ?? args.from ?? args.key}`;
      return exclusively(() => afterSnapshot(label, () => definition.run(args, context)));
    },
  });
  return definitions.map((definition) => (definition.readOnly ? definition : wrap(definition)));
}
