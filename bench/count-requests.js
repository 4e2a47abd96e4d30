// Preloaded into a FUSE server: counts the requests that it reads, and prints the count on SIGUSR2.
// /proc/PID/io can't tell them from empty polls, nor the replies from SQLite's writes.
import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isMainThread } from 'node:worker_threads';

const require = createRequire(import.meta.url);
let requests = 0;

const counting = (read) => (fd, buffer, size) => {
  const length = read(fd, buffer, size);
  if (length > 0) requests++;
  return length;
};

if (isMainThread) {
  const koffi = require('koffi');
  const load = (...path) => {
    const library = koffi.load(...path);
    const func = (declaration) => (/ read\(/.test(declaration) ? counting : (same) => same)(library.func(declaration));
    return { func };
  };
  require.cache[require.resolve('koffi')].exports = Object.create(koffi, { load: { value: load } });
  process.on('SIGUSR2', () => writeSync(1, `requests ${requests}\n`));
}
