import { findWorkspace } from '../../workspace/catalog.js';
import { withWorkspace } from '../open.js';
import { printableName } from '../terminal/escape.js';
import { notice, printJsonArray, printLines } from '../terminal/output.js';
import { amount, checkInput, injectWithProgress } from '../transfers.js';

export function inject(reference: string, paths: string[], options: { json?: boolean }): Promise<void> {
  const entry = findWorkspace(reference, { unique: true });
  for (const path of paths) checkInput(path);
  return withWorkspace(entry, async (workspace) => {
    const files = await injectWithProgress(workspace, paths);
    if (options.json) return printJsonArray(files);
    await printLines(files.map(({ path }) => printableName(path)));
    notice(`Injected ${amount(files)} into ${entry.id}`);
  });
}
