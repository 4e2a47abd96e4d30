// Usage: node bystander.js DIRECTORY SCRIPT. Makes small calls in DIRECTORY while another process runs SCRIPT, which
// starts in the current directory. Prints the longest of the calls, and the script's own time.
import { closeSync, openSync, readSync, statSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { run, shell } from './processes.js';

const WARM_UP_MS = 300;
/** A server may reply first and stall afterwards. */
const AFTERMATH_MS = 1000;
/** So that the calls leave the server time for the change. */
const PAUSE_MS = 2;

const [directory, script] = process.argv.slice(2);
const top = process.cwd();
// No path then leads through the parent of what is renamed, which the kernel locks.
process.chdir(directory);

const buffer = Buffer.alloc(1024);
let [longestMs, made] = [0, 0];

function call(work, ...args) {
  const start = performance.now();
  const result = work(...args);
  longestMs = Math.max(longestMs, performance.now() - start);
  return result;
}

async function callUntil(promise) {
  let isOver = false;
  const over = promise.finally(() => {
    isOver = true;
  });
  async function calling() {
    for (; !isOver; await sleep(PAUSE_MS)) {
      const [small, name] = [call(openSync, 'small', 'r'), `new-${made++}`];
      call(readSync, small, buffer);
      call(closeSync, small);
      const created = call(openSync, name, 'wx');
      call(writeSync, created, buffer);
      call(closeSync, created);
      call(statSync, name);
    }
  }
  return (await Promise.all([over, calling()]))[0];
}

await callUntil(sleep(WARM_UP_MS));
longestMs = 0;
// The script times itself, since this thread may be stalled when it ends.
const timing = `from=\${EPOCHREALTIME/[.,]}; ${script}; echo $((\${EPOCHREALTIME/[.,]} - from))`;
const changeMs = (await callUntil(run(shell(timing), { cwd: top }))) / 1000;
await callUntil(sleep(AFTERMATH_MS));
console.log(JSON.stringify({ value: longestMs, changeMs }));
