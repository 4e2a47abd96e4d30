import type { AgentUser, Mount } from '../spec.js';

/** What differs between a project's run and a channel's: the world around the workspace. */
export interface Stage {
  mounts: readonly Mount[];
  command: readonly string[];
  env: Record<string, string>;
  /** Whether `env` is added to this process's environment, or is all there is. */
  inheritsEnv: boolean;
  user?: AgentUser;
  /** More paths to hide. */
  secrets?: readonly string[];
  /** More options for bubblewrap. */
  options?: readonly string[];
  /** Whether a change of owner succeeds and does nothing. */
  fakesChown?: boolean;
}
