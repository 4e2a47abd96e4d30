// Keys' values and tool calls are stored as JSON text.

export interface JsonCodec {
  parse(text: string): unknown;
  /** Nothing for a value that JSON lacks. */
  stringify(value: unknown): string | undefined;
}

/** A string is matched a piece at a time, since one match of many megabytes would overflow the stack. */
const QUOTE_ESCAPE_OR_NON_FINITE = /"|\\.|NaN|Infinity/g;

/** Python writes `NaN` and `Infinity`, which are not JSON. They are read as `null` and as an infinite number. */
function withoutNonFinite(text: string): string {
  let isInString = false;
  return text.replace(QUOTE_ESCAPE_OR_NON_FINITE, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString) return token;
    return token === 'NaN' ? 'null' : token === 'Infinity' ? '1e999' : token;
  });
}

export const AS_VALUES: JsonCodec = {
  parse(text) {
    try {
      return JSON.parse(text);
    } catch {
      return JSON.parse(withoutNonFinite(text));
    }
  },
  stringify: (value) => JSON.stringify(value),
};

/** For a caller in another language, whose `2 ** 64 + 1` and `1.0` would not survive JavaScript's numbers. */
export const AS_TEXT: JsonCodec = {
  parse: (text) => text,
  stringify(text) {
    if (typeof text !== 'string') return undefined;
    // Text that is no JSON would break every later read.
    AS_VALUES.parse(text);
    return text;
  },
};
