/** SHA-256 in hex. The runtime supplies it, since Web Crypto can neither stream nor answer at once. */
export interface Hashing {
  of(data: string | Uint8Array): string;
  start(): RunningHash;
  /** Nothing if no other core can be had just now. */
  startInBackground?(): BackgroundHash | undefined;
}

/** Must be ended by `digest` or `abandon`. */
export interface BackgroundHash {
  update(data: Uint8Array): void;
  /** Nothing if its thread has failed. */
  digest(): string | undefined;
  abandon(): void;
}

export interface RunningHash {
  update(data: Uint8Array): unknown;
  digest(encoding: 'hex'): string;
}
