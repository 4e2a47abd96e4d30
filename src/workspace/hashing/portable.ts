import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex } from '@noble/hashes/utils';
import type { Hashing } from '../../base/hashing.js';

const native = globalThis.process?.getBuiltinModule?.('node:crypto');

/** For any runtime: Node's own where there is one, which is several times as fast. */
export const hashing: Hashing = native
  ? { of: (data) => native.createHash('sha256').update(data).digest('hex'), start: () => native.createHash('sha256') }
  : {
      of: (data) => bytesToHex(sha256(data)),
      start: () => {
        const running = sha256.create();
        return { update: (data) => running.update(data), digest: () => bytesToHex(running.digest()) };
      },
    };
