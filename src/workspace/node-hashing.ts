import { createHash, hash } from 'node:crypto';
import type { Hashing } from '../vfs/hashing.js';

export const nodeHashing: Hashing = { of: (data) => hash('sha256', data), start: () => createHash('sha256') };
