import { join } from 'node:path';
import { volatilePart } from '../platform/runtime-directory.js';
import { AgentSession } from './agents/session.js';
import { describeShared, describeWithheld } from './briefing.js';
import { Home } from './home/home.js';
import type { Network } from './network/network.js';
import type { RunOptions } from './options.js';
import type { Engine } from './sandbox/engine.js';
import type { Mount, Reach } from './sandbox/spec.js';
import type { Surroundings } from './surroundings.js';
import type { RunTarget } from './target.js';
import { LastingTmp } from './worktrees/lasting-tmp.js';
import { describeStrays } from './worktrees/strays.js';

interface Furnishing {
  readonly mounts: readonly Mount[];
  readonly env: Record<string, string>;
  /** What the person should know before the command starts. */
  readonly briefing: readonly (string | undefined)[];
}

/** All that a command in a project has around its workspace: its home, its variables, and its agent's session. */
export class Lodging {
  #home: Home | undefined;
  #tmp: LastingTmp | undefined;
  #session: AgentSession | undefined;

  constructor(
    private readonly target: RunTarget,
    private readonly options: RunOptions,
  ) {}

  async furnish(
    around: Surroundings,
    network: Network,
    { canOverlay }: Engine,
    scratch: string,
    reach: Reach,
  ): Promise<Furnishing> {
    const { target, options } = this;
    const { onNotice: notice = () => {} } = options;
    const lasting = await target.home?.();
    const directory = lasting ?? join(volatilePart(scratch), 'home');
    const home = new Home(directory, around, { ...options, scratch, canOverlay, notice });
    this.#home = home;
    const session = target.agents && new AgentSession(target.agents, home, around.profiles, notice);
    await session?.restore();
    // Not before: the state of a home that was only half filled must not be saved.
    this.#session = session;
    await home.build(network.keys);
    if (lasting !== undefined) this.#tmp = await LastingTmp.open(lasting, reach);
    // A direct run's changes are not in the workspace until it ends, so it can have no checkpoints.
    if (options.mode !== 'direct') await session?.listen(scratch);
    for (const agent of around.agents.slice(0, 1)) await target.agents?.noteStart(agent);
    const { env, withheld } = around.variables(network.hasProxy);
    return {
      mounts: [...(this.#tmp ? [this.#tmp.mount] : []), ...home.mounts, ...(session?.mounts ?? [])],
      env: { ...env, ...session?.env },
      briefing: [describeShared(around, network, options), describeWithheld(around, withheld.keys())],
    };
  }

  /** As soon as the command has ended. */
  async endSession(): Promise<void> {
    await this.#session?.close();
  }

  /** Once the runs that joined this one have ended too, since they use its home. */
  async close(): Promise<void> {
    try {
      await this.#home?.close();
    } finally {
      await this.#tmp?.close();
    }
  }

  /** Once it is closed: what has become of the git worktrees outside the project. */
  async describeWorktrees(reach: Reach): Promise<string[]> {
    return this.#home ? describeStrays((await this.target.worktrees?.()) ?? [], this.#home, reach) : [];
  }
}
