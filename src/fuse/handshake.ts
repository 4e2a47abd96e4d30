import * as fuse from './protocol.js';
import type { Reply, Request } from './wire.js';

const FEATURES =
  fuse.FUSE_ASYNC_READ |
  fuse.FUSE_ATOMIC_O_TRUNC |
  fuse.FUSE_BIG_WRITES |
  fuse.FUSE_AUTO_INVAL_DATA |
  fuse.FUSE_DO_READDIRPLUS |
  fuse.FUSE_PARALLEL_DIROPS |
  fuse.FUSE_MAX_PAGES |
  fuse.FUSE_CACHE_SYMLINKS |
  fuse.FUSE_HANDLE_KILLPRIV_V2;
const MAX_BACKGROUND = 64;

/** Answers INIT. */
export function negotiate(request: Request, reply: Reply): void {
  reply
    .u32(fuse.MAJOR)
    .u32(fuse.MINOR)
    .u32(request.u32(8))
    .u32(request.u32(12) & FEATURES);
  reply.u16(MAX_BACKGROUND).u16(MAX_BACKGROUND).u32(fuse.MAX_WRITE).u32(1).u16(fuse.MAX_PAGES).zeros(34);
}
