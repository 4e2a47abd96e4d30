// Preloaded into a process: as it exits, writes its peak resident bytes to the file that `?to=` names.
import { readFileSync, writeFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.on('exit', () => {
    // `process.resourceUsage` would give the parent's peak if that was higher.
    const [, kibibytes] = /^VmHWM:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'));
    writeFileSync(new URL(import.meta.url).searchParams.get('to'), `${1024 * kibibytes}`);
  });
}
