/** A place in a pattern. A pattern is known by its last state, from which `before` leads back to `START`. */
export interface State {
  readonly before: State[];
  /** Getting here uses up one character that passes this test. */
  takes?: (character: string) => boolean;
  /** The way is barred where the rest of the text matches this other pattern. */
  readonly unless?: State;
}

export const START: State = { before: [] };

/**
 * The offsets from which the rest of `text` matches. It reads the text once, from its end, and follows all ways through
 * the pattern side by side, so it never backtracks.
 */
export function matchingOffsets(pattern: State, text: string): Set<number> {
  const offsets = new Set<number>();
  let barred: Map<State, Set<number>> | undefined;
  let states = new Set([pattern]);
  for (let at = text.length; states.size > 0; at--) {
    const earlier = new Set<State>();
    // The loop also visits the states that it adds.
    for (const { before, takes, unless } of states) {
      if (takes && (at === 0 || !takes(text.charAt(at - 1)))) continue;
      if (unless) {
        barred ??= new Map();
        if (!barred.has(unless)) barred.set(unless, matchingOffsets(unless, text));
        if (barred.get(unless)?.has(at)) continue;
      }
      for (const state of before) (takes ? earlier : states).add(state);
    }
    if (states.has(START)) offsets.add(at);
    states = earlier;
  }
  return offsets;
}
