import { titleOf } from '../platform/processes.js';

/** How a process that exists only to serve a mount appears in the process list. */
export const SERVER_TITLE = 'sluice mount';

/** False for a program that mounted through the SDK, which lives on, and for a process that has ended. */
export const isServer = (pid: number): boolean => titleOf(pid).startsWith(SERVER_TITLE);
