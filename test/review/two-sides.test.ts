// The person and an agent work on one repository in a random order. Every edit writes a word of its own, so that its
// loss or reversal shows.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { ApplyRefused, UpdateRefused, Workspace } from '../../src/index.js';
import { bash, scratchDirectory } from '../support/differences.js';

const RUNS = Number(process.env.RUNS ?? 12);
const SEED = Number(process.env.SEED ?? 20260101);
const FILES = ['a', 'b', 'd/c'];
const GIT =
  'export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_NAME=T GIT_{AUTHOR,COMMITTER}_EMAIL=t@example.com';
const PERSON = ['edit', 'add', 'rename', 'commit', 'pull', 'checkout', 'stash'];
const AGENT = ['edit', 'edit', 'add', 'rename', 'stage', 'commit', 'commit', 'stash', 'merge'];
const OWNER = ['update', 'undo', 'apply', 'apply one'];

const steps = fc.array(
  fc.record({
    move: fc.constantFrom(...PERSON.map((kind) => `person ${kind}`), ...AGENT.map((kind) => `agent ${kind}`), ...OWNER),
    file: fc.nat(FILES.length - 1),
    // Without the update at a run's start, it is as if the run had been going on all the while.
    isLive: fc.boolean(),
  }),
  { minLength: 8, maxLength: 14 },
);

/** Finds a file by its first line, whatever it has been renamed to. */
const find = (file: number) => `f=$(grep -rlx --exclude-dir=.git 'file ${file}' . | sort | head -1)`;
const wordsIn = (text: string) => new Set(text.match(/\b(person|agent)\d+\b/g));

function script(kind: string, file: number, word: string, step: number): string {
  return {
    edit: `${find(file)}; sed -i 's/^slot ${step}$/${word}/' "$f"`,
    add: `echo ${word} > new-${step}`,
    rename: `${find(file)}; mv "$f" "$f-${step}"`,
    stage: 'git add -A',
    commit: `git add -A; git commit -qm ${word} --allow-empty`,
    stash: 'git stash -qu; git stash pop -q || true',
    merge: 'git merge -q --no-edit sluice/project || git merge --abort || true',
    checkout: 'git checkout -q $(test $(git branch --show-current) = main && echo side || echo main) || true',
    pull: `(cd ../upstream; ${find(file)}; sed -i 's/^slot ${step}$/${word}/' "$f"; git commit -qam ${word})
      git pull -q --no-rebase --no-edit ../upstream main || git merge --abort || true`,
  }[kind] as string;
}

function filesIn(directory: string): string {
  const entries = readdirSync(directory, { withFileTypes: true }).filter(({ name }) => name !== '.git');
  return entries.map((entry) => (entry.isDirectory() ? filesIn : readFileSync)(join(directory, entry.name))).join('\n');
}

async function play(moves: typeof steps extends fc.Arbitrary<infer T> ? T : never, pin: boolean) {
  const base = scratchDirectory();
  const host = (text: string) => bash(base, text).toString();
  host(`git init -qb main; mkdir d; i=0
    for f in ${FILES.join(' ')}; do (echo file $i; for n in $(seq 0 14); do echo -e "$i $n\\nslot $n\\n$i $n."; done) > $f; i=$((i + 1)); done
    git add .; git commit -qm Start; git branch side; git clone -q . ../upstream`);
  const workspace = await Workspace.open({ path: join(base, '../w.db'), base, pin });
  onTestFinished(() => workspace.close());
  const agent = async (text: string, update: boolean) => {
    const { exitCode } = await workspace.run(['bash', '-c', `${GIT}; ${text}`], {
      update,
      stdio: ['ignore', 'ignore', 'ignore'],
    });
    return exitCode === 0;
  };
  const refused = (error: unknown) => {
    if (!(error instanceof ApplyRefused || error instanceof UpdateRefused)) throw error;
  };
  const history = () => host('git log --all -p -m --no-renames --format=');
  /** The agent's words that were not undone, with the step that wrote each. */
  const owed = new Map<string, number>();
  const undoable = new Map<number, number>();

  /** Nothing that the project has may be gone after `work`, from its files or from any branch. */
  const keepsProject = async (work: () => Promise<unknown>) => {
    const branches = () =>
      host("git for-each-ref --format='%(refname)' refs/heads/main refs/heads/side").trim().split('\n');
    const tipsOf = (names: string[]) => names.map((name) => wordsIn(host(`git grep -h '' ${name} --`)));
    const names = branches();
    const [files, tips] = [wordsIn(filesIn(base)), tipsOf(names)];
    const branch = host('git branch --show-current');
    await work().catch(refused);
    expect(host('git branch --show-current')).toBe(branch);
    expect([...wordsIn(filesIn(base))]).toEqual(expect.arrayContaining([...files]));
    for (const [i, tip] of tipsOf(names).entries())
      expect([...tip]).toEqual(expect.arrayContaining([...(tips[i] ?? [])]));
    // No commit anywhere takes a word out that its only parent has.
    for (const commit of host('git rev-list --all --no-merges --min-parents=1 --not --glob=refs/stash*')
      .split('\n')
      .filter(Boolean)) {
      const [parent, own] = [`${commit}~`, commit].map((id) => wordsIn(host(`git grep -h '' ${id} --`)));
      expect([...(own ?? [])], `${commit} reverts`).toEqual(expect.arrayContaining([...(parent ?? [])]));
    }
    expect(host('git fsck --strict --no-dangling 2>&1')).toBe('');
  };

  for (const [step, { move, file, isLive }] of moves.entries()) {
    const [who, kind = ''] = move.split(' ');
    const word = `${who}${step}`;
    const known = new Set((await workspace.snapshots()).map(({ id }) => id));
    if (who === 'person') host(script(kind, file, word, step));
    else if (who === 'agent') {
      const hasWritten = (await agent(script(kind, file, word, step), !isLive)) && (kind === 'edit' || kind === 'add');
      if (hasWritten) owed.set(word, step);
    } else if (who === 'update') await keepsProject(() => workspace.update());
    else if (who === 'apply') {
      const changes = (await workspace.changes()).filter(({ path }) => !path.startsWith('/.git'));
      const paths = kind === '' ? undefined : changes.slice(file, file + 1).map(({ path }) => path);
      if (paths?.length !== 0) await keepsProject(() => workspace.apply({ paths }));
    } else if (undoable.size > 0) {
      const { id } = (await workspace.undo()).undone;
      for (const [each, at] of owed) if (at >= (undoable.get(id) as number)) owed.delete(each);
      undoable.delete(id);
    }
    for (const { id, kind: taken } of await workspace.snapshots())
      if (!known.has(id) && (taken === 'run' || taken === 'update')) undoable.set(id, step);
  }

  await keepsProject(() => workspace.apply());
  // What an apply refuses is still in the workspace.
  const left = join(base, '../left');
  if ((await workspace.changes()).length > 0) await workspace.export(left);
  const leftHistory = existsSync(left)
    ? bash(left, 'git log --all -p -m --format= || true').toString() + filesIn(left)
    : '';
  expect([...wordsIn(filesIn(base) + history() + leftHistory)]).toEqual(expect.arrayContaining([...owed.keys()]));
}

test.each([
  ['pinned', true],
  ['following', false],
])(
  "neither side's work is lost or reverted in a %s workspace, and git stays whole",
  { timeout: RUNS * 30_000 },
  async (_, pin) => {
    await fc.assert(
      fc.asyncProperty(steps, (moves) => play(moves, pin)),
      { seed: SEED, numRuns: RUNS, endOnFailure: true },
    );
  },
);
