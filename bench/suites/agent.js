import { join } from 'node:path';
import { timeBare, timeRun, uncounted } from '../end-to-end.js';
import { REFRESH_INDEX } from '../fixtures.js';
import { atMost, inLittleMemory } from '../goals.js';
import { quoted, run, shell } from '../processes.js';

/** What each turn searches for. */
const WORDS = ['ENOENT', 'symlink', 'timeout', 'rename', 'Uint8Array'];

// A type error in the checkout changes the status but not the work.
const typeCheck = (args) => `node_modules/typescript/bin/tsc --noEmit ${args} || echo status $?`;
const ONE_FILE = '--ignoreConfig --strict --skipLibCheck --target esnext --module nodenext --types node';

const turn = (word) => `git grep -Ic ${word}
  set -- $(grep -rl --include='*.ts' --exclude='*.test.ts' ${word} src | sort | sed -n 1,5p)
  for file; do cat -n $file; done
  for file in $1 $2; do sed -i '$a // Edited.' $file; done
  echo 'export const added = true;' > src/added-${word}.ts
  git status --short
  git diff
  ${typeCheck(`${ONE_FILE} $1`)}`;

function loop({ thinkingMs }) {
  const thinking = uncounted(`sleep ${thinkingMs / 1000}`);
  return [...WORDS.flatMap((word) => [thinking, turn(word)]), typeCheck('')].join('\n');
}

export const agent = {
  jobs: {
    'agent-loop': {
      targets: ['plain', 'worktree', 'sluice'],
      goal: inLittleMemory(atMost(1.25, 'plain')),
      setUp: (fixtures) => fixtures.sources(),
      measure(_, cwd, { name, scratch, sizes }) {
        if (name === 'sluice') return timeRun([], { command: loop(sizes) }, { scratch, cwd });
        const tree = quoted(join(scratch, 'tree'));
        const [enter, restore] =
          name === 'worktree'
            ? [`git worktree add -q --detach ${tree}; cd ${tree}`, `git worktree remove --force ${tree}`]
            : [':', `git reset -q --hard; git clean -fdq; ${REFRESH_INDEX}`];
        const launch = (script) => run(shell(script), { cwd });
        return timeBare(launch, { command: `${enter}\n${loop(sizes)}` }).finally(() => launch(restore));
      },
    },
  },
};
