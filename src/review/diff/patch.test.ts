import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { bash, readTree, scratchDirectory, type Tree, tryOut, versionOf } from '../../../test/support/differences.js';
import type { Difference } from './change.js';
import { diffStat, formatPatch } from './patch.js';

async function patchOf(differences: Difference[]) {
  const omitted: string[] = [];
  const pieces: Uint8Array[] = [];
  for await (const piece of formatPatch(differences, (path, why) => omitted.push(`${why} ${path}`))) pieces.push(piece);
  return { patch: Buffer.concat(pieces), omitted };
}

const comparable = (tree: Tree) =>
  new Map(
    [...tree].map(([path, { mode, bytes }]) => [path, `${(mode & 0o170100).toString(8)} ${bytes.toString('base64')}`]),
  );

async function roundTrip(setup: string, change: string): Promise<string> {
  const project = scratchDirectory();
  bash(project, setup);
  const { differences, result } = tryOut(project, change);
  const { patch, omitted } = await patchOf(differences);
  bash(project, 'git apply', patch);
  expect(comparable(readTree(project))).toEqual(comparable(result));
  expect(omitted).toEqual([]);
  return patch.toString('latin1');
}

const ODD_NAMES = String.raw`for n in 'a b' 'end ' ' start' $'t\tab' $'new\nline' $'cr\r' 'q"uote' 'back\slash' $'\xff\xfe' é -- 'x b'; do`;

test.each([
  [
    'line endings and encodings',
    String.raw`printf 'a\r\nb\r\n' >crlf; printf 'x\n\xe9' >latin`,
    String.raw`printf 'a\r\nc\n' >crlf; printf '\xff\n\xe9' >latin`,
  ],
  ['final newlines', 'printf a >gains; echo a >loses', 'echo a >gains; printf a >loses'],
  ['empty files', 'touch gone filled; echo a >emptied', 'rm gone; touch new; echo b >filled; : >emptied'],
  ['modes', 'echo a >up; echo b >down; chmod +x down', 'chmod +x up; chmod -x down; echo c >>down'],
  ['links', 'ln -s a moved; ln -s b gone', String.raw`ln -sfn $'c\nd' moved; rm gone; ln -s /nowhere new`],
  ['files that become links, and the reverse', 'echo a >f; ln -s x l', 'rm f l; ln -s y f; echo b >l'],
  ['directories in place of files and links', 'echo a >f; ln -s x l', 'rm f l; mkdir f l; echo b >f/x; echo c >l/x'],
  [
    'files and links in place of directories',
    'mkdir -p f/g l; echo a >f/g/x; echo b >l/x',
    'rm -r f l; echo c >f; ln -s y l',
  ],
  [
    'renames into and out of their own path',
    'echo a >f; mkdir d; echo b >d/x',
    'mv f t; mkdir f; mv t f/x; mv d/x t; rmdir d; mv t d',
  ],
  [
    'binary files',
    String.raw`printf 'a\0' >b; printf 'gone\0' >g; echo t >t; printf '\0' >e`,
    String.raw`head -c 300000 /dev/urandom >>b; rm g; printf '\0\0\0' >t; : >e; printf 'n\0' >n`,
  ],
  ['edits to oddly named files', `${ODD_NAMES} echo "$n" >"./$n"; done`, 'for n in *; do echo more >>"./$n"; done'],
  ['modes of oddly named files', `${ODD_NAMES} echo "$n" >"./$n"; done`, 'chmod +x ./*'],
  ['new empty files with odd names', ':', `${ODD_NAMES} : >"./$n"; done`],
  ['renames of oddly named files', `${ODD_NAMES} echo "$n" >"./$n"; done`, 'mkdir .d; mv ./* .d'],
  ['more edits than are searched for', 'seq 6000 >f', 'seq 6000 | tac >f'],
])('git applies a patch of %s', async (_, setup, change) => {
  await roundTrip(setup, change);
});

test('a text over 8 MiB goes as a binary patch', async () => {
  expect(await roundTrip('yes | head -c 9000000 >f', 'echo n >>f')).toContain('GIT binary patch');
});

test('an ordinary patch is the one that git writes', async () => {
  const project = scratchDirectory();
  bash(project, 'git init -q; seq 40 >n; echo a >"o ld"; echo gone >g; ln -s n l; git add .; git commit -qm start');
  const change =
    'sed -i "3d;10s/$/!/;30a new" n; mv "o ld" renamed; chmod +x renamed; rm g; printf x >"a b"; ln -sf g l';
  const { patch } = await patchOf(tryOut(project, change).differences);
  expect(patch.toString()).toBe(bash(project, `${change}; git add -A; git diff --cached -M100%`).toString());
});

test('random edits survive git apply', async () => {
  const text = fc.array(fc.constantFrom('a\n', 'b\n', 'c\r\n', '\n', '-- x\n', '\\ y\n', '\xff', 'z'), {
    maxLength: 40,
    size: 'max',
  });
  const pairs = fc
    .sample(fc.tuple(text, text), { seed: 7, numRuns: 300 })
    .map((pair) => pair.map((lines) => Buffer.from(lines.join(''), 'latin1')));
  const project = scratchDirectory();
  for (const [i, [before]] of pairs.entries()) writeFileSync(join(project, `${i}`), before);
  const { patch } = await patchOf(
    pairs.map(([a, b], i) => ({ path: `/${i}`, before: versionOf(a), after: versionOf(b) })),
  );
  bash(project, 'git apply', patch);
  const tree = readTree(project);
  expect(pairs.map((_, i) => tree.get(`/${i}`)?.bytes)).toEqual(pairs.map(([, after]) => after));
});

test('what a patch cannot hold is named, and the rest still applies', async () => {
  const project = scratchDirectory();
  const { differences } = tryOut(project, 'mkdir -p .GIT d/empty; echo a >.GIT/x; mkfifo pipe; echo b >kept');
  const lost = { mode: 0o100644, size: 5, content: async () => undefined };
  const { patch, omitted } = await patchOf([
    ...differences,
    { path: '/y', before: lost, after: versionOf(Buffer.from('y')) },
    { path: '/z', before: undefined, after: { ...lost, size: 2 ** 31 } },
  ]);
  expect(omitted).toEqual([
    'git /.GIT',
    'git /.GIT/x',
    'empty-directory /d/empty',
    'special /pipe',
    'unavailable /y',
    'too-large /z',
  ]);
  bash(project, 'git apply', patch);
  expect([...readTree(project).keys()]).toEqual(['/kept']);
});

test('a failure to read a binary file ends the patch with that error', async () => {
  const good = versionOf(Buffer.alloc(10));
  let reads = 0;
  async function* failing() {
    yield Buffer.alloc(5);
    throw new Error('disk on fire');
  }
  const after = { ...good, content: async () => (reads++ ? failing() : good.content()) };
  await expect(patchOf([{ path: '/b', before: undefined, after }])).rejects.toThrow('disk on fire');
});

test('line counts are those of git, also when thousands of lines are new', async () => {
  const project = scratchDirectory();
  bash(project, 'git init -q; seq 20 >a; seq 3 >gone; seq 9000 >long; git add .; git commit -qm start');
  const change = String.raw`sed -i '2d;9s/$/!/' a; rm gone; sed -i '1~2s/$/!/' long; mkdir d; printf '\0' >d/bin; ln -s a l`;
  const stats = await diffStat(tryOut(project, change).differences);
  const lines = stats.map((s) => `${s.binary ? '-\t-' : `${s.added}\t${s.removed}`}\t${s.path.slice(1)}\n`);
  expect(lines.join('')).toBe(bash(project, `${change}; git add -A; git diff --cached --numstat`).toString());
});
