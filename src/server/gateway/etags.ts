import type { Attr } from '../../fs/vfs.js';

/** From the change time, which no caller can set. */
export const etagOf = ({ ino, size, ctime, ctimeNsec }: Attr): string =>
  `"${[ino, size, ctime, ctimeNsec].map((number) => number.toString(36)).join('-')}"`;
