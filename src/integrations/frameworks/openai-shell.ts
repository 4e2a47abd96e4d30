import { Writable } from 'node:stream';
import type { Shell, ShellOutputResult } from '@openai/agents';
import type { RunOptions } from '../../run/options.js';
import type { Workspace } from '../../sdk/node/workspace.js';

export interface ShellOptions extends Omit<RunOptions, 'stdio' | 'forwardSignals' | 'timeoutMs'> {
  /** For each command; two minutes by default. The model can only ask for less. */
  readonly timeoutMs?: number | undefined;
  /** What is kept of each command's output, and of its errors; 64 KiB by default. The model can only ask for less. */
  readonly maxOutputBytes?: number | undefined;
}

const TIMED_OUT = 124;

const atMost = (limit: number, wish: number | undefined): number =>
  wish !== undefined && wish >= 1 ? Math.min(limit, Math.floor(wish)) : limit;

/** Keeps the start of a stream and counts the rest, so that the command is never held up. */
function capture(limit: number): { stream: Writable; text(): string } {
  const kept: Buffer[] = [];
  let size = 0;
  const stream = new Writable({
    write(piece: Buffer, _encoding, done) {
      if (size < limit) kept.push(piece.subarray(0, limit - size));
      size += piece.length;
      done();
    },
  });
  return {
    stream,
    text: () => `${Buffer.concat(kept)}${size > limit ? `\n[${size - limit} more bytes left out]` : ''}`,
  };
}

/** A `Shell` for `shellTool`. Each command gets a bash of its own in the sandbox, as with `workspace.run`. */
export function sluiceShell(workspace: Workspace, options: ShellOptions = {}): Shell {
  const { timeoutMs: longest = 120_000, maxOutputBytes = 65_536, ...runOptions } = options;

  async function runOne(command: string, timeoutMs: number, limit: number): Promise<ShellOutputResult> {
    const [stdout, stderr] = [capture(limit), capture(limit)];
    const deadline = performance.now() + timeoutMs;
    const stdio = ['ignore', stdout.stream, stderr.stream] as const;
    const { exitCode } = await workspace.run(['bash', '-c', '--', command], { ...runOptions, timeoutMs, stdio });
    // A command may exit with 124 by itself.
    const isLate = exitCode === TIMED_OUT && performance.now() >= deadline;
    const outcome = isLate ? ({ type: 'timeout' } as const) : ({ type: 'exit', exitCode } as const);
    return { stdout: stdout.text(), stderr: stderr.text(), outcome };
  }

  return {
    async run({ commands, timeoutMs, maxOutputLength }) {
      const output: ShellOutputResult[] = [];
      for (const command of commands) {
        output.push(await runOne(command, atMost(longest, timeoutMs), atMost(maxOutputBytes, maxOutputLength)));
      }
      return { output, maxOutputLength };
    },
  };
}
