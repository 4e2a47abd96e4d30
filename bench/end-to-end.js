// Times all that a user waits for a job, with the start and the end of whatever runs it.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, shell, sluice, timed } from './processes.js';
import { stateIn } from './targets.js';

const MARK = /^@(\w+) (\d+)\n/gm;
/** It starts no process, whose time would count. */
const MARKING = `mark() { printf '\\n@%s %s\\n' $1 \${EPOCHREALTIME/[.,]}; }`;

/** A part of a script whose time doesn't count. */
export const uncounted = (script) => `mark pause\n${script}\nmark resume`;

/** Has `launch` run a job's scripts as one. Only `prepare`, `check` and other uncounted parts are left out. */
async function timeScripts(launch, { prepare = ':', command, check = ':' }) {
  const script = [MARKING, uncounted(prepare), `(${command}\n)`, uncounted(check)].join('\n');
  const { value, output } = await timed(() => launch(script));
  const ended = Date.now();
  const marks = [...output.matchAll(MARK)];
  const [pauses, resumptions] = ['pause', 'resume'].map((wanted) =>
    marks.filter(([, name]) => name === wanted).map(([, , microseconds]) => microseconds / 1000),
  );
  const sum = (numbers) => numbers.reduce((all, number) => all + number, 0);
  const pausedMs = sum(pauses.map((from, i) => resumptions[i] - from));
  return {
    value: value - pausedMs,
    commandMs: resumptions.at(-1) - pauses[0] - pausedMs,
    afterMs: ended - resumptions.at(-1),
    output: output.replace(MARK, ''),
  };
}

/** Without Sluice, nothing follows the command. */
export async function timeBare(launch, scripts) {
  const { afterMs: _, ...sample } = await timeScripts(launch, scripts);
  return sample;
}

/** In a `sluice run` on a new workspace. */
export async function timeRun(flags, scripts, { scratch, cwd }) {
  const peakFile = join(scratch, 'peak');
  const preload = new URL(`peak-memory.js?to=${encodeURIComponent(peakFile)}`, import.meta.url).href;
  function launch(script) {
    const [file, ...args] = sluice('run', ...flags, '--', ...shell(script));
    return run([file, '--import', preload, ...args], stateIn(scratch, cwd));
  }
  return { ...(await timeScripts(launch, scripts)), peakBytes: Number(readFileSync(peakFile, 'utf8')) };
}
