import { libcFunction } from './libc.js';

const syscall = libcFunction('long syscall(long number, long attributes, long size, long flags)');
const SYS_LANDLOCK_CREATE_RULESET = 444;
const LANDLOCK_CREATE_RULESET_VERSION = 1;
const FIRST_VERSION_WITH_SCOPES = 6;

export const hasLandlockScopes = (): boolean =>
  syscall(SYS_LANDLOCK_CREATE_RULESET, 0, 0, LANDLOCK_CREATE_RULESET_VERSION) >= FIRST_VERSION_WITH_SCOPES;
