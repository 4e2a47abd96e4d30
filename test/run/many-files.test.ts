// Imports of more files than one batch holds, most of which another thread reads.
import { createHash } from 'node:crypto';
import { closeSync, mkdirSync, openSync, readdirSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { eventually } from '../support/channel.js';
import { succeeds } from '../support/expectations.js';
import { MAIN, makeProject } from '../support/sluice.js';

const COUNT = 2500;
const textOf = (index) => `${index}\n`.repeat(index % 7);
const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const TREE = Object.fromEntries(Array.from({ length: COUNT }, (_, i) => [`tree/${i % 10}/${i}`, textOf(i)]));
const LISTING = `find . -type f -printf '%m %s %T@ %p\\n' | sort | cksum; find . -type f | sort | xargs cksum | cksum`;

/** The size and hash that the log has for each path, and those that it should have. */
async function logged(project, wantedOp, prefix) {
  const lines = (await succeeds(project.sluice(['log', 'w', '--json']))).trim().split('\n');
  const events = lines.map((line) => JSON.parse(line)).filter(({ op }) => op === wantedOp);
  return [
    Object.fromEntries(events.map(({ path, size, sha256 }) => [path, [size, sha256]])),
    Object.fromEntries(Object.entries(TREE).map(([path, text]) => [prefix + path, [text.length, sha256(text)]])),
  ];
}

test('a direct run keeps and logs each of many files, and its directory goes in the end', async () => {
  const project = makeProject(TREE);
  const direct = (script) =>
    succeeds(project.sluice(['run', '--mode', 'direct', '--session', 'w', 'sh', '-ec', script]));
  const xattrs = (call) => `python3 -c 'import glob, os; print([${call} for p in sorted(glob.glob("*/*99"))])'`;
  const listing = `cd copy/tree; ${LISTING}; ${xattrs('os.getxattr(p, "user.a")')}`;
  const leftover = join(project.home, 'direct-trash/run-0123456789abcdef/files');
  mkdirSync(leftover, { recursive: true });
  const marking = `cd copy/tree; chmod 750 */*5; ${xattrs('os.setxattr(p, "user.a", p.encode())')} > /dev/null`;
  const seen = await direct(`mkdir copy; cp -r tree copy; (${marking}); ${listing}`);
  const [found, wanted] = await logged(project, 'write', '/copy/');
  expect(found).toEqual(wanted);
  expect(await succeeds(project.run('w', listing))).toBe(seen);
  expect(await direct(listing)).toBe(seen);
  expect(readdirSync(join(project.home, 'direct'))).toEqual([]);
  await eventually(() => expect(readdirSync(join(project.home, 'direct-trash'))).toEqual([]));
});

test('a freeze keeps each of many files', async () => {
  const project = makeProject(TREE);
  const before = await succeeds(project.sh(`cd tree; ${LISTING}`));
  // Files that have only just been written are not read ahead.
  await sleep(400);
  await succeeds(project.sh('sluice init w --base . --freeze; rm -r tree'));
  expect(await succeeds(project.run('w', `cd tree; ${LISTING}`))).toBe(before);
});

test('an inject logs each of many files, and replaces them when it is repeated', async () => {
  const project = makeProject({ ...TREE, 'tree/9/999': 'earlier' });
  await succeeds(project.sh('sluice init w --channel; sluice inject w tree'));
  project.write('tree/9/999', textOf(999));
  await succeeds(project.sh('sluice inject w tree'));
  const [found, wanted] = await logged(project, 'inject', '/input/');
  expect(found).toEqual(wanted);
  const sums = 'find . -type f | sort | xargs cksum | cksum';
  expect(await succeeds(project.run('w', `cd /workspace/input/tree; ${sums}`))).toBe(
    await succeeds(project.sh(`cd tree; ${sums}`)),
  );
});

test('reading ahead leaves to its caller each file that is not as it was listed', async () => {
  // The thread needs the built module beside it.
  const { readingAhead } = await import(join(MAIN, '../../platform/read-ahead.js'));
  const { dir } = makeProject({ plain: 'abc', grown: 'abcd', shrunk: 'ab', rewritten: 'abc', open: 'abc' });
  const versioned = (name) => {
    const { ino, ctimeNs } = statSync(join(dir, name), { bigint: true });
    return { path: join(dir, name), size: 3, version: { ino, ctimeNs } };
  };
  symlinkSync('plain', join(dir, 'link'));
  const files = [
    ...['grown', 'shrunk', 'missing', 'link', 'plain'].map((name) => ({ path: join(dir, name), size: 3 })),
    ...['rewritten', 'open', 'plain'].map(versioned),
  ];
  await sleep(20);
  writeFileSync(join(dir, 'rewritten'), 'xyz');
  const writer = openSync(join(dir, 'open'), 'r+');
  const read = [];
  for await (const [, contents] of readingAhead([[], files], (file) => file))
    for (const [{ path }, bytes] of contents) read.push([path, `${bytes}`]);
  closeSync(writer);
  expect(read).toEqual(Array(2).fill([join(dir, 'plain'), 'abc']));
});
