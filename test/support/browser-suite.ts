// Runs in Chromium, on the package as it is built.
import { Workspace } from 'sluicefs';
import { describeVfs } from './vfs-suite.js';

describeVfs("the tree in a browser's storage", async () => {
  const workspace = await Workspace.open({ id: crypto.randomUUID() });
  return { core: workspace.core, close: () => workspace.close() };
});

export { runTests } from './portable-runner.js';
