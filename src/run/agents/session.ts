import type { Socket } from 'node:net';
import { join } from 'node:path';
import { errorMessage } from '../../base/errors.js';
import type { Home } from '../home/home.js';
import { Listeners } from '../network/listeners.js';
import type { Mount } from '../sandbox/spec.js';
import type { AgentRecords } from '../target.js';
import { readHookEvent } from './hook-events.js';
import { SOCKET_VARIABLE } from './hooks.js';
import type { AgentProfile } from './profiles.js';
import { StateKeeper } from './state.js';

/** For an agent that has no hook at the end of its turn. */
const SAVE_EVERY_MS = 15_000;
/** Events that are being read or wait their turn, each of which takes memory. */
const MAX_WAITING = 32;
const INSIDE = '/run/sluice/hooks';

/** What a run does for a coding agent: it keeps its state, and hears its hooks. */
export class AgentSession {
  readonly mounts: Mount[] = [];
  readonly env: Record<string, string> = {};
  readonly #state: StateKeeper;
  readonly #listeners = new Listeners();
  #turn: Promise<unknown> = Promise.resolve();
  #waiting = 0;
  #failure: string | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly records: AgentRecords,
    home: Home,
    profiles: readonly AgentProfile[],
    private readonly notice: (text: string) => void,
  ) {
    this.#state = new StateKeeper(records.state, home, profiles, notice);
  }

  /** Before the person's settings are put into the home, since they are merged with what is there. */
  restore(): Promise<void> {
    return this.#state.restore();
  }

  async listen(scratch: string): Promise<void> {
    const source = join(scratch, 'hooks');
    await this.#listeners.listen({ path: source }, (client) => this.#serve(client));
    this.mounts.push({ kind: 'own', at: INSIDE, source, isReadOnly: false });
    this.env[SOCKET_VARIABLE] = INSIDE;
    this.#timer = setInterval(() => void this.#state.save(true), SAVE_EVERY_MS);
  }

  /** Once the sandbox has ended. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#listeners.close();
    await this.#turn;
    await this.records.prompts.close();
    await this.#state.save(false);
    // Not before, since it would garble an agent's screen.
    if (this.#failure) this.notice(`Not every prompt and tool call could be recorded: ${this.#failure}`);
  }

  /** The agent waits for the answer, so its next step comes after the checkpoint. */
  async #serve(client: Socket): Promise<void> {
    if (this.#waiting >= MAX_WAITING) return void client.destroy();
    this.#waiting++;
    try {
      const event = await readHookEvent(client).catch(() => undefined);
      if (!event) return void client.destroy();
      const heard = this.#turn
        .then(() => this.records.prompts.hear(event))
        .catch((error) => {
          this.#failure ??= errorMessage(error);
        });
      this.#turn = heard;
      const additionalContext = await heard;
      const hookSpecificOutput = { hookEventName: event.agentsName, additionalContext };
      client.end(additionalContext ? JSON.stringify({ hookSpecificOutput }) : '');
      if (event.kind === 'stop') void this.#state.save(true);
    } finally {
      this.#waiting--;
    }
  }
}
