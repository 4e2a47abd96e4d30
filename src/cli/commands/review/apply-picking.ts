// `sluice apply -i`.

import { createInterface } from 'node:readline';
import { SluiceError } from '../../../base/errors.js';
import { ancestorsOf } from '../../../base/paths.js';
import type { ApplyOptions } from '../../../review/apply/apply.js';
import { changedSinceShown } from '../../../review/apply/refusal.js';
import type { Change } from '../../../review/diff/change.js';
import type { Hunk } from '../../../review/diff/hunks.js';
import type { Workspace } from '../../../sdk/node/workspace.js';
import { changeLine, groupByTree, joinRenames, type Row } from '../../terminal/changes.js';
import { readablePatch } from '../../terminal/patch.js';

/** A larger file is asked about without being shown. */
const SHOWN_BYTES = 16_384;
const ANSWERS = {
  y: 'apply this',
  n: 'leave this in the workspace',
  a: 'apply this and the rest of the file',
  d: 'leave this and the rest of the file',
  q: 'apply what was chosen so far, and leave the rest',
};
type Answer = keyof typeof ANSWERS;

interface Picked {
  readonly paths: string[];
  readonly hunks: Record<string, string[]>;
}

const say = (line: string): boolean => process.stderr.write(`${line}\n`);

async function show(patch: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
  let hasBegun = false;
  for await (const line of readablePatch(patch)) {
    hasBegun ||= line.includes('@@ -');
    if (hasBegun) say(line);
  }
}

/** One question for each file, empty directory, `.git` and ignored tree, and for a directory that became a file. */
async function questionsFor(
  changes: readonly Change[],
  project: string,
  paths: readonly string[] = [],
): Promise<Row[]> {
  const outsideGit = paths.filter((path) => !`${path}/`.includes('/.git/'));
  const trees = await groupByTree(changes, project, outsideGit);
  const byPath = new Map(changes.map((change) => [change.path, change]));
  const inTrees = new Set([...trees.values()].flat());
  const parents = new Set(changes.flatMap(({ path }) => [...ancestorsOf(path)]));
  const isBelowFile = (path: string): boolean =>
    [...ancestorsOf(path)].some((above) => (byPath.get(above)?.type ?? 'directory') !== 'directory');
  const single = changes.filter(
    (change) => !inTrees.has(change) && !(change.type === 'directory' && parents.has(change.path)),
  );
  const folded = [...trees].map(
    ([path, inside]): Row => ({
      path,
      status: byPath.get(path)?.status ?? 'modified',
      type: 'directory',
      folded: inside,
    }),
  );
  return [...joinRenames(single), ...folded].filter(({ path }) => !isBelowFile(path));
}

class Picker {
  readonly picked: Picked = { paths: [], hunks: {} };
  hasQuit = false;

  constructor(
    private readonly workspace: Workspace,
    private readonly answers: AsyncIterator<string>,
  ) {}

  async offer(row: Row, size: number): Promise<void> {
    say(changeLine(row));
    const hunks = row.status === 'modified' && row.type === 'file' ? await this.workspace.hunks(row.path) : [];
    if (hunks.length > 0) return this.offerHunks(row.path, hunks);
    if (row.type !== 'directory' && size <= SHOWN_BYTES)
      await show(
        this.workspace.patch({ paths: [row.path, ...(row.renamed ? [row.renamed.path] : [])], ignored: true }),
      );
    if ((await this.ask('Apply it?', ['y', 'n', 'q'])) !== 'y') return;
    for (const { path } of row.folded ?? [row]) this.picked.paths.push(path);
  }

  private async offerHunks(path: string, hunks: readonly Hunk[]): Promise<void> {
    const ids: string[] = [];
    let answer: Answer | undefined;
    for (const [i, { id, patch }] of hunks.entries()) {
      if (answer !== 'a') {
        await show([patch]);
        answer = await this.ask(`Apply hunk ${i + 1} of ${hunks.length}?`, ['y', 'n', 'a', 'd', 'q']);
      }
      if (answer === 'd' || answer === 'q') break;
      if (answer !== 'n') ids.push(id);
    }
    if (ids.length === 0) return;
    this.picked.paths.push(path);
    this.picked.hunks[path] = ids;
  }

  private async ask(question: string, offered: readonly Answer[]): Promise<Answer> {
    for (;;) {
      process.stderr.write(`${question} [${offered.join(',')},?] `);
      const { done, value } = await this.answers.next();
      if (done || !process.stdin.isTTY) say('');
      if (done)
        throw new SluiceError(
          'declined',
          'The answers ended before the questions. Nothing was done.',
          'Answer q to apply what you have chosen.',
        );
      const answer = offered.find((letter) => letter === value.trim().toLowerCase());
      this.hasQuit = answer === 'q';
      if (answer) return answer;
      for (const letter of offered) say(`  ${letter}  ${ANSWERS[letter]}`);
    }
  }
}

/** Asks about each change, and resolves to options that apply just what was chosen, or to nothing if nothing was. */
export async function pickChanges(workspace: Workspace, wanted: ApplyOptions): Promise<ApplyOptions | undefined> {
  const { paths, ignored } = wanted;
  const contents = async (): Promise<string> => (await workspace.planDiscard({ paths })).digest;
  const asShown = await contents();
  const changes = await workspace.changes({ paths, ignored });
  const sizes = new Map(changes.map(({ path, size }) => [path, size]));
  const rows = await questionsFor(changes, workspace.base ?? '/', paths);
  const input = createInterface({ input: process.stdin, terminal: false });
  const picker = new Picker(workspace, input[Symbol.asyncIterator]());
  try {
    for (const row of rows) if (!picker.hasQuit) await picker.offer(row, sizes.get(row.path) ?? 0);
  } finally {
    input.close();
  }
  if (picker.picked.paths.length === 0) return undefined;
  // A directory's own change goes along once all that is in it does.
  const chosen = new Set(picker.picked.paths);
  const left = rows.filter((row) => !chosen.has(row.folded?.[0]?.path ?? row.path));
  const withheld = new Set(left.flatMap(({ path }) => [path, ...ancestorsOf(path)]));
  const above = new Set([...chosen].flatMap((path) => [...ancestorsOf(path)]));
  const directories = [...above].filter((path) => sizes.has(path) && !withheld.has(path));
  const picked = { ...wanted, paths: [...chosen, ...directories], hunks: picker.picked.hunks };
  const { digest } = await workspace.apply({ ...picked, dryRun: true });
  if ((await contents()) !== asShown) throw changedSinceShown();
  return { ...picked, digest };
}
