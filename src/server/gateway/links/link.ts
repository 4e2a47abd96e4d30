import type { Grant } from '../../../storage/blobs/grants.js';

/** All that a link allows. It is in the URL, under a signature, so no node has to store it. */
export interface Link extends Grant {
  /** The id of the token that made it. It acts as that token, and ends with it. */
  readonly token: string;
  /** The workspace's key. */
  readonly workspace: string;
  readonly path: string;
  /** The last part of the URL, and the name to save it under. */
  readonly name: string;
  /** What a GET gives. Only an image that was given no name is shown rather than saved. */
  readonly as?: 'inline' | 'attachment' | 'zip';
  /** A GET gives unfinished files of `output/` too. */
  readonly partial?: boolean | undefined;
  readonly maxBytes?: number;
}
