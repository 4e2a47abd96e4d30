// RE2 would do, were it not for the look-aheads that picomatch writes.

/** Whether a step can be taken from `at`, using up this many characters. */
type Guard = (run: Run, at: number, width: number) => boolean;

interface State {
  /** The steps that lead here. */
  readonly steps: { readonly from: State; readonly guard: Guard }[];
}

interface Automaton {
  readonly start: State;
  readonly end: State;
}

interface Run {
  readonly text: string;
  /** For each automaton, the places at which a match of it begins. */
  readonly starts: Map<Automaton, Uint8Array>;
}

/** A test for `.` and `..`, a class, an escape, the opening of a group, a repeat, or any other character. */
const TOKEN =
  /\(\?!(?:\(\?:\^\|\\\/\))?\\\.\{1,2\}\(\?:\\\/\|\$\)\)|\[(?:\\.|[^\]\\])*\]|\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|.)|\((?:\?.)?|[*+?]\??|./gs;
const GROUPS = ['(', '(?:', '(?=', '(?!'];
const FREE: Guard = (_run, _at, width) => width === 0;

const newState = (): State => ({ steps: [] });
const join = (from: State, to: State, guard = FREE): void => void to.steps.push({ from, guard });

/**
 * Tests as an anchored pattern from picomatch does, in time that grows with the text and the pattern but never
 * multiplies with each wildcard. Nothing if the pattern looks behind or names a group.
 */
export function linearMatcher(pattern: RegExp): ((text: string) => boolean) | undefined {
  const tokens = (pattern.source.match(TOKEN) ?? []).reverse();
  if (tokens.includes('(?<')) return undefined;
  const automaton = alternatives(tokens);
  return (text) => startsOf(automaton, { text, starts: new Map() })[0] === 1;
}

/** Takes tokens from the end of the list, up to the closing of their group. */
function alternatives(tokens: string[]): Automaton {
  const [start, end] = [newState(), newState()];
  for (let last = start; ; ) {
    const token = tokens.pop() ?? ')';
    if (token === '|' || token === ')') {
      join(last, end);
      if (token === ')') return { start, end };
      last = start;
      continue;
    }
    const term = GROUPS.includes(token) ? group(token, alternatives(tokens)) : single(token);
    const repeat = /^[*+?]/.test(tokens.at(-1) ?? '') ? tokens.pop()?.[0] : undefined;
    const next = newState();
    join(last, term.start);
    join(term.end, next);
    if (repeat === '*' || repeat === '+') join(term.end, term.start);
    if (repeat === '*' || repeat === '?') join(last, next);
    last = next;
  }
}

function group(opening: string, inner: Automaton): Automaton {
  if (opening !== '(?=' && opening !== '(?!') return inner;
  return step((run, at, width) => width === 0 && startsOf(inner, run)[at] === Number(opening === '(?='));
}

function single(token: string): Automaton {
  const sticky = new RegExp(token, 'sy');
  return step(({ text }, at, width) => {
    sticky.lastIndex = at;
    return sticky.test(text) && sticky.lastIndex === at + width;
  });
}

function step(guard: Guard): Automaton {
  const [start, end] = [newState(), newState()];
  join(start, end, guard);
  return { start, end };
}

/** Goes backwards through the text, with all the states from which the end can be reached. */
function startsOf(automaton: Automaton, run: Run): Uint8Array {
  let starts = run.starts.get(automaton);
  if (starts) return starts;
  starts = new Uint8Array(run.text.length + 1);
  let after = new Set<State>();
  for (let at = run.text.length; at >= 0; at--) {
    const here = new Set([automaton.end]);
    for (const { steps } of after) for (const { from, guard } of steps) if (guard(run, at, 1)) here.add(from);
    for (const { steps } of here) for (const { from, guard } of steps) if (guard(run, at, 0)) here.add(from);
    starts[at] = Number(here.has(automaton.start));
    after = here;
  }
  run.starts.set(automaton, starts);
  return starts;
}
