import { FsError } from '../../base/errors.js';
import { type Difference, toChange } from '../../review/diff/change.js';
import { diffStat, formatPatch } from '../../review/diff/patch.js';
import { define, flagArgument, offsetArgument, pathArgument } from './definition.js';
import { showName, textPage } from './pages.js';

const STATUS_LETTERS = { added: 'A', modified: 'M', deleted: 'D' } as const;
const TYPE_LETTERS = { file: 'f', directory: 'd', symlink: 'l', special: 's' } as const;

function summaryOf(difference: Difference): string {
  const { status, type, path } = toChange(difference);
  return `${STATUS_LETTERS[status]} ${TYPE_LETTERS[type]} ${showName(path)}`;
}

/** A file at a time, so that a page costs only what comes before its end. What has no lines gets its summary. */
async function* patchOf(differences: readonly Difference[]): AsyncGenerator<Uint8Array> {
  for (const difference of differences) {
    const [stat] = await diffStat([difference]);
    let isShown = false;
    for await (const piece of stat && !stat.binary ? formatPatch([difference], () => {}) : []) {
      isShown = true;
      yield piece;
    }
    if (!isShown) yield Buffer.from(`${summaryOf(difference)}${stat?.binary ? ' (binary or very large)' : ''}\n`);
  }
}

export const diff = define({
  name: 'diff',
  description:
    'Show how the workspace differs from its project: lines of A, M or D (added, modified, deleted), ' +
    'f, d, l or s (file, directory, link, special) and a path. Without a project, everything counts as added.',
  readOnly: true,
  shape: {
    path: pathArgument('Only this file or directory').optional(),
    patch: flagArgument('Show the changed lines, as a unified diff'),
    offset: offsetArgument('bytes'),
  },
  async run({ path = '/', patch, offset = 0 }, { agent, locate }) {
    if (!agent.differences) throw new FsError('ENOTSUP', 'this runtime has no diff');
    const differences = await agent.differences(locate(path));
    const pieces = patch ? patchOf(differences) : [Buffer.from(differences.map(summaryOf).join('\n'))];
    return textPage(pieces, offset, 'No changes.');
  },
});
