import { SluiceError } from '../../../base/errors.js';

/** A list of keys or of tool calls is built in memory. */
export const MAX_LISTED_BYTES = 256 * 2 ** 20;
/** Few, since each row can have megabytes. */
export const PAGE_ROWS = 32;

export const tooMuchToList = (what: string, maxBytes: number, cure: string): SluiceError =>
  new SluiceError('EFBIG', `These ${what} come to over ${maxBytes / 2 ** 20} MiB.`, cure);
