import { findWorkspace } from '../../../workspace/catalog/catalog.js';
import { withWorkspace } from '../../open.js';
import { connectTo, isUrl, type TokenOptions, takeToken } from '../../remote.js';
import { printableName } from '../../terminal/escape.js';
import { notice, printJsonArray, printLines } from '../../terminal/output.js';
import { amount, checkInput, injectRemotely, injectWithProgress } from './transfers.js';

export async function inject(
  reference: string,
  paths: string[],
  options: TokenOptions & { json?: boolean },
): Promise<void> {
  const report = async (files: readonly { path: string; size: number }[], id: string): Promise<void> => {
    if (options.json) return printJsonArray(files);
    await printLines(files.map(({ path }) => printableName(path)));
    notice(`Injected ${amount(files)} into ${id}`);
  };
  if (isUrl(reference)) {
    const workspace = await connectTo(reference, takeToken(options));
    for (const path of paths) checkInput(path);
    return report(await injectRemotely(workspace, paths, options), workspace.id);
  }
  const entry = findWorkspace(reference, { unique: true });
  for (const path of paths) checkInput(path);
  return withWorkspace(entry, async (workspace) => report(await injectWithProgress(workspace, paths), entry.id));
}
