import { libcFunction } from '../../platform/linux/libc.js';
import * as fuse from './protocol.js';
import type { Handler } from './session.js';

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
const MINOR_WITH_EXPIRE_ONLY = 38;
const MINOR_WITH_COHERENT_DIRECT_IO = 39;

const getpagesize = libcFunction('int getpagesize()');

/** Answers INIT. */
export const negotiate: Handler = async (session, request, reply) => {
  const [minor, readahead, offered] = [request.u32(4), request.u32(8), request.u32(12)];
  session.canSkipOpendir = (offered & fuse.FUSE_NO_OPENDIR_SUPPORT) !== 0;
  session.canWriteDirectly = minor >= MINOR_WITH_COHERENT_DIRECT_IO;
  session.cache.canExpireEntries = minor >= MINOR_WITH_EXPIRE_ONLY;
  reply
    .u32(fuse.MAJOR)
    .u32(Math.min(minor, fuse.MINOR))
    .u32(readahead)
    .u32(offered & FEATURES);
  // Only this bounds a read, and some ARM systems have pages of 16 or 64 KiB.
  const maxPages = fuse.MAX_WRITE / getpagesize();
  reply.u16(MAX_BACKGROUND).u16(MAX_BACKGROUND).u32(fuse.MAX_WRITE).u32(1).u16(maxPages).zeros(34);
};
