// The key that this process was given. It is kept here and nowhere that a child could inherit it from.
import type { Command } from 'commander';
import type { KeyOptions } from '../workspace/key.js';

export interface GivenKey extends KeyOptions {
  /** A key from the environment is a default, so an unencrypted workspace ignores it. */
  readonly isFromVariable?: boolean;
}

/** Finds a key that was typed in the wrong place, so that no error message repeats it. */
export const LIKE_A_KEY = /\b(?:0x)?(?:[0-9a-f]{32}){1,2}\b/i;

let read = (): GivenKey => ({});

export const givenKey = (): GivenKey => read();

export function adoptKey(key: GivenKey): void {
  read = () => key;
}

/** Reads the options later, since `exec` finds some of its own only as it starts. */
export function takeKeyFrom(command: Command): void {
  const { env } = process;
  const defaults = {
    key: env.SLUICE_KEY || env.AGENTFS_KEY || undefined,
    cipher: env.SLUICE_CIPHER || env.AGENTFS_CIPHER || undefined,
  };
  delete env.SLUICE_KEY;
  delete env.AGENTFS_KEY;
  read = () => {
    const { key, keyFile, cipher } = command.opts<KeyOptions>();
    // Every user of the machine can read a command line, until this overwrites it.
    if (key !== undefined) process.title = `sluice ${command.name()}`;
    if (key !== undefined || keyFile !== undefined) return { key, keyFile, cipher: cipher ?? defaults.cipher };
    if (defaults.key === undefined) return { cipher };
    return { key: defaults.key, cipher: cipher ?? defaults.cipher, isFromVariable: true };
  };
}
