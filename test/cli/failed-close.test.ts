import { expect, onTestFinished, test, vi } from 'vitest';
import { run } from '../../src/cli/commands/run/run.js';
import { Workspace } from '../../src/sdk/node/workspace.js';
import { makeProject } from '../support/sluice.js';

test('a workspace that fails to close does not hide why its run failed', async () => {
  const project = makeProject();
  vi.stubEnv('SLUICE_HOME', project.home);
  const { close } = Workspace.prototype;
  vi.spyOn(Workspace.prototype, 'close').mockImplementation(async function () {
    await close.call(this);
    throw new Error('The disk failed.');
  });
  const printed = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => void vi.restoreAllMocks().unstubAllEnvs());
  await expect(run(['true'], { session: 'w', allow: ['/nowhere'] })).rejects.toMatchObject({ code: 'bad-allow' });
  expect(printed).toHaveBeenCalledWith(expect.stringContaining('The disk failed.'));
});
