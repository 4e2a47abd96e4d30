import type { Confinement } from '../confinement.js';
import type { View } from '../shared-view.js';
import type { Stage } from './bubblewrap/stage.js';
import type { Reach } from './reach.js';
import type { Sandbox } from './sandbox-process.js';

/** What confines one run's command: bubblewrap on Linux, Seatbelt on macOS. The rest of a run is the same on both. */
export interface Engine {
  openView(reach: Reach): Promise<View>;
  prepare(reach: Reach, view: View): Promise<Prepared>;
  /** Why a command never ran. */
  explainFailedStart(): Promise<Error>;
}

export interface Prepared extends Pick<Stage, 'keep' | 'close'> {
  /** `variables` go over all others in the command's environment. */
  start(confinement: Confinement, variables: Record<string, string>): Sandbox;
  /** For status 126 or 127, where the sandbox itself says nothing. */
  explainMissing?(): Promise<string | undefined>;
}
