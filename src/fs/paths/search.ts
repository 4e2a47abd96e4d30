import { errorCode, FsError, invalidArgument } from '../../base/errors.js';
import { Glob } from '../../base/globs.js';
import { childPath, pathParts } from '../../base/paths.js';
import { isDirectory, isFile } from '../mode.js';
import type { Actor } from './actor.js';
import { type Step, stepsFor } from './path-call.js';
import { readPieces } from './streams.js';

const MAX_WILDCARDS = 8;
const MAX_WILDCARDS_IN_A_NAME = 3;
const MAX_ALTERNATIVES = 64;
const MAX_GLOB_LENGTH = 1024;
/** The rest of a longer line is not searched. */
const MAX_LINE_CHARACTERS = 2 ** 20;
/** A search skips a path that is refused, lies too deep to be named, or has gone or changed since it was listed. */
const SKIPPED_ERRORS = new Set(['EACCES', 'ENAMETOOLONG', 'ENOENT', 'ENOTDIR', 'ESTALE']);

export interface SearchOptions {
  /** Where to look. The root by default. */
  readonly path?: string | undefined;
  /** Stops after this many results. */
  readonly limit?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface GrepOptions extends SearchOptions {
  /** Only files that match this. Without a slash, it matches names at any depth. */
  readonly glob?: string | undefined;
}

export interface GrepMatch {
  readonly path: string;
  /** From 1. */
  readonly line: number;
  readonly text: string;
}

/** A string is looked for as it is. */
export type LinePattern = string | { test(line: string): boolean };

interface Node {
  readonly ino: number;
  readonly mode: number;
}

/** What a search needs of a workspace, local or remote. */
export interface SearchTree {
  /** Follows links. */
  locate(path: string): Promise<{ path: string; attr: Node }>;
  /** Sorted by name. */
  children(path: string, directory: Node): Promise<{ name: string; attr: Node }[]>;
  read(path: string): AsyncIterable<Uint8Array>;
}

export function searchTreeOf(actor: Actor): SearchTree {
  const scan = (path: string): Step => stepsFor(actor, 'scandir', path);
  return {
    locate: (path) =>
      scan(path)('read', async (ops) => ({ path: await ops.realpath(path), attr: await ops.stat(path) })),
    children: (path, { ino }) => scan(path)('read', (ops) => ops.children(ino)),
    read: (path) => readPieces(stepsFor(actor, 'open', path), path, {}),
  };
}

interface GlobFilter {
  matches(relative: string): boolean;
  mayHold(relative: string): boolean;
}

function compileGlob(written: string): GlobFilter {
  if (typeof written !== 'string' || written === '')
    throw invalidArgument('A glob must be a string, such as src/**/*.ts.');
  const glob = written.replace(/^\.?\/+/, '') || '*';
  const wildcards = (text: string): number => text.match(/\*+/g)?.length ?? 0;
  if (
    glob.length > MAX_GLOB_LENGTH ||
    wildcards(glob) > MAX_WILDCARDS ||
    glob.split(/[/,]/).some((name) => wildcards(name) > MAX_WILDCARDS_IN_A_NAME)
  ) {
    throw new FsError(
      'EINVAL',
      `a glob can have ${MAX_GLOB_LENGTH} characters and ${MAX_WILDCARDS} wildcards, ${MAX_WILDCARDS_IN_A_NAME} of them in one name`,
    );
  }
  if (
    (glob.match(/\{[^{}]*/g) ?? []).reduce((ways, group) => ways * group.split(',').length, 1) > MAX_ALTERNATIVES ||
    /\{[^}]*\{/.test(glob)
  ) {
    throw new FsError('EINVAL', `a glob's braces can give ${MAX_ALTERNATIVES} combinations, and can't be nested`);
  }
  // Parentheses would make groups that repeat; in a file's name they are just characters.
  const pattern = new Glob(glob.replace(/(\\.)|[()|+]/gs, (found, escaped) => escaped ?? `\\${found}`));
  const parts = glob.split('/');
  const fixed = parts.slice(
    0,
    parts.findIndex((part, i) => i === parts.length - 1 || /[*?[{\\]/.test(part)),
  );
  const depth = glob.includes('**') ? Infinity : parts.length;
  return {
    matches: (relative) => pattern.matches(relative),
    mayHold(relative): boolean {
      const way = pathParts(relative);
      return way.length < depth && way.every((name, i) => (fixed[i] ?? name) === name);
    },
  };
}

/** Sorted, parents first, a directory to a transaction. It follows no link below `top`. */
async function* walk(
  tree: SearchTree,
  { path: top = '/', signal }: SearchOptions,
  filter: GlobFilter,
  isCandidate: (node: Node) => boolean = () => true,
): AsyncGenerator<[string, Node]> {
  const start = await tree.locate(top);
  if (!isDirectory(start.attr)) return yield [start.path, start.attr];
  // A stack and no recursion: each result would pass through a generator for every level above it.
  const waiting = [{ ...start, relative: '' }];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { path, relative, attr } = next;
    if (relative && isCandidate(attr) && filter.matches(relative)) yield [path, attr];
    if (relative && !(isDirectory(attr) && filter.mayHold(relative))) continue;
    signal?.throwIfAborted();
    const listing = tree.children(path, attr);
    for (const child of ((await (relative ? listing.catch(skipOrThrow) : listing)) ?? []).toReversed()) {
      const { name } = child;
      waiting.push({
        path: childPath(path, name),
        relative: relative ? `${relative}/${name}` : name,
        attr: child.attr,
      });
    }
  }
}

function skipOrThrow(error: unknown): undefined {
  if (!SKIPPED_ERRORS.has(errorCode(error) ?? '')) throw error;
}

export async function glob(tree: SearchTree, pattern: string, options: SearchOptions): Promise<string[]> {
  const paths: string[] = [];
  for await (const [path] of walk(tree, options, compileGlob(pattern))) {
    if (paths.length === options.limit) break;
    paths.push(path);
  }
  return paths;
}

/** Nothing for a binary file, which is one with a NUL in its first piece. */
async function* linesOf(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let partial: string | undefined;
  for await (const piece of pieces) {
    if (partial === undefined && piece.includes(0)) return;
    const lines = ((partial ?? '') + decoder.decode(piece, { stream: true })).split('\n');
    partial = (lines.pop() as string).slice(0, MAX_LINE_CHARACTERS);
    yield lines;
  }
  if (partial) yield [partial];
}

export async function grep(tree: SearchTree, pattern: LinePattern, options: GrepOptions): Promise<GrepMatch[]> {
  if (typeof pattern !== 'string' && typeof pattern?.test !== 'function')
    throw invalidArgument('A pattern must be a string or a RegExp.');
  // With the g or y flag, a RegExp would go on from where its last match ended.
  const matcher = pattern instanceof RegExp ? new RegExp(pattern, pattern.flags.replace(/[gy]/g, '')) : pattern;
  const { glob: files = '*', limit, signal } = options;
  const matches: GrepMatch[] = [];
  const filter = compileGlob(files.includes?.('/') ? files : `**/${files}`);
  for await (const [path, attr] of walk(tree, options, filter, isFile)) {
    if (!isFile(attr)) continue;
    try {
      let line = 0;
      for await (const lines of linesOf(tree.read(path))) {
        signal?.throwIfAborted();
        for (const raw of lines) {
          if (matches.length === limit) return matches;
          const text = raw.endsWith('\r') ? raw.slice(0, -1) : raw;
          line++;
          if (typeof matcher === 'string' ? text.includes(matcher) : matcher.test(text))
            matches.push({ path, line, text });
        }
      }
    } catch (error) {
      if (options.path !== undefined && pathParts(options.path).length >= pathParts(path).length) throw error;
      skipOrThrow(error);
    }
  }
  return matches;
}
