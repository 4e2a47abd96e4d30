import { spawnSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { installedTool, ROOT } from '../scripts/commands.js';
import { seeded } from './random.js';

/** Each is a file in fuzz/, with how many cases take a second or two. */
export const FUZZERS = { fuse: 50, paths: 1000, policies: 400, 'git-index': 300 };

/**
 * Checks a fuzzer's property once, or again and again for `seconds`, up to the first failure.
 * Resolves to that, the number of cases, and how often each outcome was seen.
 */
export async function fuzz(name, seed, seconds = 0) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'sluice-fuzz-')));
  const result = { failure: undefined, cases: 0, seen: {} };
  const note = (outcome) => {
    result.seen[outcome] = (result.seen[outcome] ?? 0) + 1;
  };
  let cleanUp;
  const atEnd = (work) => {
    cleanUp = work;
  };
  try {
    const property = await (await import(`./fuzz/${name}.js`)).property(directory, note, atEnd);
    const [random, deadline] = [seeded(seed), Date.now() + 1000 * seconds];
    do {
      const run = await fc.check(property, { seed: random.below(2 ** 31), numRuns: FUZZERS[name] });
      result.cases += run.numRuns;
      if (run.failed) result.failure = new Error(`${fc.defaultReportMessage(run)}\n${run.errorInstance?.stack}`);
    } while (!result.failure && Date.now() < deadline);
    return result;
  } finally {
    await cleanUp?.();
    rmSync(directory, { recursive: true, force: true });
  }
}

/** The properties for RPC and XDR stand among the other tests of NFS. */
function fuzzNfs(seed, seconds) {
  const env = { ...process.env, SLUICE_FUZZ_SECONDS: seconds, SLUICE_FUZZ_SEED: seeded(seed).below(2 ** 31) };
  const args = ['run', '--reporter=verbose', 'test/mount/nfs-wire.test.ts'];
  const { status, stdout, stderr } = spawnSync(installedTool('vitest'), args, { cwd: ROOT, env, encoding: 'utf8' });
  const cases = [...(stdout ?? '').matchAll(/(\d+) cases$/gm)].reduce((sum, [, count]) => sum + Number(count), 0);
  return { cases, failure: status === 0 && cases > 0 ? undefined : new Error(`${stdout}\n${stderr}`) };
}

/** Yields once a case: its failure, or nothing. */
export async function* fuzzed(name, seed, seconds) {
  const { cases, failure } = name === 'nfs' ? fuzzNfs(seed, seconds) : await fuzz(name, seed, seconds);
  for (let left = cases; left > 1; left--) yield undefined;
  yield failure;
}
