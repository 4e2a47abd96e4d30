// One workspace for the Python program that started this process. It sends `{call, values}`, one at a time, and gets
// `{result}` or `{error}`. The first call is `open`, and the last `close`.
import type { Readable, Writable } from 'node:stream';
import { FsError, SluiceError } from '../../base/errors.js';
import { type AgentFSOptions, openAgentFile } from '../../sdk/agentfs/agentfs.js';
import { Calls } from './calls.js';
import { Disconnected, Wire } from './wire.js';

interface Request {
  readonly call: string;
  readonly values: unknown[];
}

/** Words an error's cures for a person. */
type Explain = (error: unknown) => SluiceError;

function describe(error: unknown, explain: Explain): object {
  if (error instanceof FsError) {
    const { code, message, syscall, path } = error;
    return { code, message, syscall, path };
  }
  const { code, message, cures } = explain(error);
  return { code, message: error instanceof TypeError ? message : [message, ...cures].join(' ') };
}

/** Serves until the program closes the workspace or ends. */
export async function serveProgram(input: Readable, output: Writable, explain: Explain): Promise<void> {
  const wire = new Wire(input, output);
  let calls: Calls | undefined;

  async function perform(): Promise<unknown> {
    const { json, content } = await wire.receive();
    const { call, values: given } = json as Request;
    // `None` is how Python leaves an argument out.
    const values = given.map((value) => value ?? undefined);
    if (!calls) {
      if (call !== 'open') throw new SluiceError('usage', 'No workspace is open.');
      calls = new Calls(await openAgentFile(values[0] as AgentFSOptions));
      return calls.chunkSize;
    }
    if (call !== 'close') return calls.run(call, values, content, (piece) => wire.send({}, piece));
    const closing = calls;
    calls = undefined;
    return closing.close();
  }

  try {
    for (;;) {
      try {
        await wire.send({ result: (await perform()) ?? null });
      } catch (error) {
        if (error instanceof Disconnected) throw error;
        await wire.send({ error: describe(error, explain) });
      }
    }
  } catch (error) {
    if (!(error instanceof Disconnected)) throw error;
  } finally {
    input.destroy();
    await calls?.close();
  }
}
