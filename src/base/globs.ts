// Globs in picomatch's syntax. Its regular expressions backtrack, so an agent could choose a name that stalls them.
import picomatch from 'picomatch';
import { matchingOffsets, START, type State } from './automaton.js';

/** Matches a relative path, in time that is linear in the path's length. Wildcards match a leading dot too. */
export class Glob {
  private readonly pattern: State;
  /** The plain text at the glob's two ends, which rules out most paths at once. */
  private readonly head: string = '';
  private readonly tail: string = '';

  constructor(glob: string) {
    const plain = glob.replace(/^(\.\/)+/, '').replace(/(?<=^|\/)\*\*(\/\*\*)+(?=\/|$)/g, '**');
    this.pattern = new GlobReader(plain).alternatives(START);
    if (plain.includes('|')) return;
    this.head = /^[\w.-]+/.exec(plain)?.[0] ?? '';
    this.tail = /(?<![\w.-])[\w.-]+$/.exec(plain)?.[0] ?? '';
  }

  matches(path: string): boolean {
    return path.startsWith(this.head) && path.endsWith(this.tail) && matchingOffsets(this.pattern, path).has(0);
  }
}

// `**` spans directories only as a segment of its own, or as a whole choice in a group. Elsewhere it is `*`.
const LEADING_SEGMENTS = /^\*\*\//y;
const FURTHER_SEGMENTS = /\/\*\*(?=\/)|(?<!\*)\/\*\*(?=\)*$)/y;
const ANY_SEGMENTS = /(?<=^|[/{,(|)])(?<!\\.)\*\*(?=$|[/{},|)]|@\()/y;
const STARS = /\*(\*(?!\())*/y;
/** `[a-c]`, `[[:alpha:]]` or `{1..3}`. */
const CHARACTER_SET = /\[\^?\]?(\[:\w+:\]|\\.|[^\]\\])*\]|\{\w+\.\.\w+\}/sy;
const OPENING = /[?*+@!]?\((?=.*\))|\{(?=.*\})/sy;
/** Quotes are just characters in the middle of a word. */
const QUOTED = /(?<=^|[[\].,*+?{}()|/])"[^"]*"?/y;

const inName = (character: string): boolean => character !== '/';
const anything = (): boolean => true;
const either = (...before: State[]): State => ({ before });
const literal = (last: State, text: string): State =>
  text.split('').reduce((state, wanted) => ({ before: [state], takes: (each: string) => each === wanted }), last);

function anyNumberOf(last: State, takes: State['takes']): State {
  const loop = either(last);
  loop.before.push({ before: [loop], takes });
  return loop;
}

/** Each method reads on from the state `last`, and returns the state after what it has read. */
class GlobReader {
  private at = 0;
  private readonly openGroups: string[] = [];

  constructor(private readonly glob: string) {}

  alternatives(last: State): State {
    const opening = this.openGroups.at(-1);
    const [separator, end] = opening === '{' ? [/[,|]/y, /\}|$/y] : [/\|/y, opening ? /\)|$/y : /$/y];
    const choices = [];
    let state = last;
    while (this.take(end) === undefined) {
      if (this.take(separator)) {
        choices.push(state);
        state = last;
      } else state = this.repeatedPiece(state);
    }
    return either(...choices, state);
  }

  /** As in a regular expression, `+` repeats a set or a group, and `?` makes a group optional. */
  private repeatedPiece(last: State): State {
    const first = either(last);
    const end = this.piece(first);
    const isInParentheses = this.openGroups.some((opening) => opening !== '{');
    if (this.take(isInParentheses ? /\+(?!\()/y : /(?<=[^\\][\])}])\+(?!\()/y)) first.before.push(end);
    return this.take(/(?<=[^\\]\))\?(?!\()/y) ? either(last, end) : end;
  }

  private piece(last: State): State {
    if (this.take(LEADING_SEGMENTS)) return either(last, literal(anyNumberOf(last, anything), '/'));
    // `!(a/**)` doesn't bar `a` itself.
    const mayBeNone = !this.openGroups.includes('!(') || this.glob.startsWith('/**/', this.at);
    if (mayBeNone && this.take(FURTHER_SEGMENTS)) return either(last, anyNumberOf(literal(last, '/'), anything));
    if (this.take(ANY_SEGMENTS)) return anyNumberOf(last, anything);
    const set = this.take(CHARACTER_SET);
    if (set) {
      const members = picomatch.makeRe(set, { flags: 's' });
      const member: State = { before: [last], takes: (each) => members.test(each) };
      // `[id]` also matches a name that is written just so.
      return members.test(set) ? either(member, literal(last, set)) : member;
    }
    const opening = this.take(OPENING);
    if (opening) return opening === '!(' ? this.negation(last) : this.group(last, opening);
    if (this.take(STARS)) return anyNumberOf(last, inName);
    if (this.take(/\?/y)) return { before: [last], takes: inName };
    return literal(last, this.take(QUOTED)?.replaceAll('"', '') ?? (this.take(/\\?./sy) as string).slice(-1));
  }

  private group(last: State, opening: string): State {
    const first = either(last);
    this.openGroups.push(opening);
    const end = this.alternatives(first);
    this.openGroups.pop();
    if (opening === '{' && end.before.length === 1) {
      // Braces with no comma are just characters.
      first.takes = (each) => each === '{';
      return literal(end, '}');
    }
    if (opening === '+(' || opening === '*(') first.before.push(end);
    // In a regular expression, `+?` still asks for at least one.
    if (opening === '+(') this.take(/\?(?!\()/y);
    return opening === '?(' || opening === '*(' ? either(last, end) : end;
  }

  /** `!(a)` is a `*` that doesn't begin with `a`; at the glob's end, one that isn't `a`. */
  private negation(last: State): State {
    const start = this.at;
    let unless = this.group(START, '!(');
    const [inner, rest] = [this.glob.slice(start, this.at), this.glob.slice(this.at)];
    // `!(*.d).ts` bars only `*.d.ts`.
    if (inner.includes('*') && /^\.[^\\/.]+$/.test(rest)) unless = new GlobReader(rest).alternatives(unless);
    if (!inner.includes('/') && !/^\)*$/.test(rest)) unless = anyNumberOf(unless, anything);
    return anyNumberOf({ before: [last], unless }, inner.includes('/') ? anything : inName);
  }

  private take(sticky: RegExp): string | undefined {
    sticky.lastIndex = this.at;
    const found = sticky.exec(this.glob)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }
}
