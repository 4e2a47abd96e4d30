import { SluiceError } from '../../../base/errors.js';
import { serveProgram } from '../../../server/python/serve.js';
import { interruption } from '../../signals.js';
import { explain } from '../../terminal/failure.js';

export async function servePython(): Promise<void> {
  if (process.stdin.isTTY)
    throw new SluiceError(
      'usage',
      'The Python package starts this command itself.',
      'Use sluicefs.AgentFS.open there.',
    );
  // A service manager signals all of a service's processes, and the program may still have something to save.
  interruption({ mustFinish: true });
  await serveProgram(process.stdin, process.stdout, explain);
}
