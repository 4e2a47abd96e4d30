/** How a process that exists only to serve a mount appears in the process list. */
export const SERVER_TITLE = 'sluice mount';
