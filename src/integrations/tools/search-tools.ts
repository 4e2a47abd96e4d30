import type { RE2JS } from 're2js';
import { z } from 'zod';
import { errorMessage, SluiceError } from '../../base/errors.js';
import { define, flagArgument, limitArgument, offsetArgument, pathArgument } from './definition.js';
import { listPage, MAX_ITEMS, shorten, showName, withNote } from './pages.js';

const MAX_SEARCH_MS = 20_000;
const MAX_MATCHES = 200;
const MAX_SHOWN_CHARACTERS = 400;
const MAX_PATTERN_CHARACTERS = 1000;
const MAX_PROGRAM_SIZE = 5000;
/** Matching takes up to the program's size times the line's length, and can't be interrupted. */
const MAX_STEPS_A_LINE = 2 ** 24;

const globArgument = z.string().min(1).max(MAX_PATTERN_CHARACTERS);

/** A search may never return to the event loop, where a timer could fire, so this signal reads the clock when asked. */
function deadline(): AbortSignal {
  const end = performance.now() + MAX_SEARCH_MS;
  return Object.assign(new AbortController().signal, {
    throwIfAborted(): void {
      if (performance.now() < end) return;
      throw new SluiceError('ETIMEDOUT', `The search took over ${MAX_SEARCH_MS / 1000} s.`, 'Narrow it with a path.');
    },
  });
}

/** JavaScript's own engine backtracks, so a short pattern could keep it busy for years. */
async function compile(pattern: string, isLiteral: boolean, ignoresCase: boolean): Promise<RE2JS> {
  const { RE2JS } = await import('re2js');
  let compiled: RE2JS;
  try {
    compiled = RE2JS.compile(isLiteral ? RE2JS.quote(pattern) : pattern, ignoresCase ? RE2JS.CASE_INSENSITIVE : 0);
  } catch (error) {
    const cure = 'Use RE2 syntax, which has no lookaround or back-references, or set literal=true.';
    throw new SluiceError('EINVAL', errorMessage(error), cure);
  }
  if (compiled.programSize() <= MAX_PROGRAM_SIZE) return compiled;
  throw new SluiceError('EINVAL', 'The pattern is too complex.', 'Use smaller counts in braces.');
}

export const grep = define({
  name: 'grep',
  description: 'Search text files for lines that match a regular expression (RE2 syntax). Gives path:line:text.',
  readOnly: true,
  shape: {
    pattern: z.string().min(1).max(MAX_PATTERN_CHARACTERS).describe('What to look for'),
    path: pathArgument('The file or directory to search').optional(),
    glob: globArgument.optional().describe('Only files that match, such as *.ts'),
    literal: flagArgument('The pattern is plain text'),
    ignore_case: flagArgument('Match upper and lower case alike'),
    offset: offsetArgument('matches'),
    limit: limitArgument(MAX_MATCHES),
  },
  async run({ pattern, path = '/', glob, literal, ignore_case, offset = 0, limit = MAX_MATCHES }, { agent, locate }) {
    const compiled = await compile(pattern, literal ?? false, ignore_case ?? false);
    const reach = Math.floor(MAX_STEPS_A_LINE / compiled.programSize());
    const signal = deadline();
    let [seen, hasLongLine] = [0, false];
    const test = (line: string): boolean => {
      signal.throwIfAborted();
      hasLongLine ||= line.length > reach;
      return compiled.test(line.slice(0, reach)) && ++seen > offset;
    };
    const options = { path: locate(path), glob: glob && locate(glob), limit: limit + 1, signal };
    const matches = await agent.fs.grep({ test }, options);
    const lines = matches.map(
      (each) => `${showName(each.path)}:${each.line}:${shorten(each.text, MAX_SHOWN_CHARACTERS)}`,
    );
    const page = listPage(lines, offset, limit, 'No matches.');
    return hasLongLine ? withNote(page, `Some lines were searched only in their first ${reach} characters.`) : page;
  },
});

export const glob = define({
  name: 'glob',
  description: 'Find files and directories by a pattern such as src/**/*.ts. Gives one path a line, sorted.',
  readOnly: true,
  shape: {
    pattern: globArgument.describe('* stays within a name, and ** crosses directories'),
    path: pathArgument('The directory that the pattern starts in').optional(),
    offset: offsetArgument('paths'),
    limit: limitArgument(MAX_ITEMS),
  },
  async run({ pattern, path = '/', offset = 0, limit = MAX_ITEMS }, { agent, locate }) {
    const options = { path: locate(path), limit: offset + limit + 1, signal: deadline() };
    const paths = await agent.fs.glob(locate(pattern), options);
    return listPage(paths.slice(offset).map(showName), offset, limit, 'No matches.');
  },
});
