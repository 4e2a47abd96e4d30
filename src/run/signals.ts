import { spawn } from 'node:child_process';
import { COMMAND_SIGNALS, type Sandbox } from './sandbox/sandbox-process.js';

const SUSPEND_SIGNALS = ['SIGTSTP', 'SIGTTIN'] as const;

/** Keeps this process, which serves the command's files, alive through the signals that are meant for the command. */
export class SignalRelay {
  readonly #listeners = new Map<NodeJS.Signals, () => void>();
  readonly #interruption = new AbortController();
  #target: { sandbox: Sandbox; witness: Witness } | undefined;
  #hasRun = false;

  constructor(beforeSuspend: () => Promise<void>) {
    for (const signal of COMMAND_SIGNALS) this.#listen(signal, () => void this.#relay(signal));
    for (const signal of SUSPEND_SIGNALS) {
      const suspend = (): void => this.#stopSelf(signal);
      // A commit that fails here fails again, and is reported, when the run ends.
      this.#listen(signal, () => void beforeSuspend().then(suspend, suspend));
    }
  }

  /** Aborts, with the signal's name, at a signal that comes while there is no command to give it to. */
  get interrupted(): AbortSignal {
    return this.#interruption.signal;
  }

  /** Passes signals to `sandbox` until it has ended. */
  async attach(sandbox: Sandbox): Promise<void> {
    const witness = startWitness();
    this.#target = { sandbox, witness };
    await Promise.allSettled([sandbox.ended]);
    this.#target = undefined;
    this.#hasRun = true;
    witness.stop();
  }

  close(): void {
    for (const [signal, listener] of this.#listeners) process.off(signal, listener);
    this.#listeners.clear();
  }

  #listen(signal: NodeJS.Signals, listener: () => void): void {
    this.#listeners.set(signal, listener);
    process.on(signal, listener);
  }

  async #relay(signal: NodeJS.Signals): Promise<void> {
    if (this.#target) {
      const { sandbox, witness } = this.#target;
      sandbox.deliver(signal, await witness.saw(signal));
    } else if (signal !== 'SIGHUP' || !this.#hasRun) {
      // A terminal that closes hangs up twice, and the runs that joined from other terminals should not pay for it.
      this.#interruption.abort(signal);
    }
  }

  /** Stops by the signal's default action, so that the shell sees an ordinary stopped job. Returns at `fg`. */
  #stopSelf(signal: NodeJS.Signals): void {
    const listener = this.#listeners.get(signal);
    if (!listener) return;
    process.off(signal, listener);
    process.kill(process.pid, signal);
    process.on(signal, listener);
  }
}

interface Witness {
  /** Whether the signal that this process has just got went to its whole process group. */
  saw(signal: NodeJS.Signals): Promise<boolean>;
  stop(): void;
}

// Prints each signal that it gets, answers each line with an empty one, and ends with its input.
const WITNESS_SCRIPT = `trap '' TSTP TTIN TTOU
for name; do trap "woken=1; echo $name" "\${name#SIG}"; done
while woken=; do if read -r line; then echo; elif [ -z "$woken" ]; then exit; fi; done`;

/**
 * Ctrl-C reaches the command by itself and `kill PID` does not, but Node can't tell who sent a signal. An idle shell in
 * the same process group can: it gets the one and not the other.
 */
function startWitness(): Witness {
  const shell = spawn('/bin/sh', ['-c', WITNESS_SCRIPT, 'sluice-signals', ...COMMAND_SIGNALS], {
    cwd: '/',
    env: {},
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  const seen = new Set<string>();
  const waiting: (() => void)[] = [];
  let gone = false;
  const leave = (): void => {
    gone = true;
    for (const answer of waiting.splice(0)) answer();
  };
  shell.on('error', leave).on('close', leave);
  shell.stdin.on('error', leave);
  // Its lines are too short to arrive in pieces.
  shell.stdout.on('data', (chunk) => {
    for (const line of String(chunk).split('\n').slice(0, -1)) {
      if (line) seen.add(line);
      else waiting.shift()?.();
    }
  });
  return {
    async saw(signal) {
      if (!gone) {
        shell.stdin.write('\n');
        await new Promise<void>((resolve) => waiting.push(resolve));
      }
      return seen.delete(signal) || shell.signalCode === signal;
    },
    stop: () => shell.stdin.end(),
  };
}
