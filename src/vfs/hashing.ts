/** SHA-256 in hex. The runtime supplies it, since Web Crypto can neither stream nor answer at once. */
export interface Hashing {
  of(data: string | Uint8Array): string;
  start(): RunningHash;
}

export interface RunningHash {
  update(data: Uint8Array): unknown;
  digest(encoding: 'hex'): string;
}
