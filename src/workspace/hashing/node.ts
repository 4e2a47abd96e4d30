import { createHash, hash } from 'node:crypto';
import type { Hashing } from '../../base/hashing.js';
import { HashThread } from './thread.js';

export const nodeHashing: Hashing = {
  of: (data) => hash('sha256', data),
  start: () => createHash('sha256'),
  startInBackground: HashThread.start,
};
