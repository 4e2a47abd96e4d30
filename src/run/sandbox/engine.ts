import type { Sandbox } from './sandbox-process.js';
import type { SandboxSpec } from './spec.js';

/** What confines a command: bubblewrap on Linux, Seatbelt on macOS. The rest of a run is the same on both. */
export interface Engine {
  /** Whether the kernel can make overlays whose changes go into this directory. */
  canOverlay(directory: string): Promise<boolean>;
  prepare(spec: SandboxSpec): Promise<Prepared>;
}

export interface Prepared {
  /** What the person should know before the command starts. */
  readonly warning?: string | undefined;
  start(): Sandbox;
  /** For status 126 or 127, where the sandbox itself says nothing. */
  explainMissing?(): Promise<string | undefined>;
}
