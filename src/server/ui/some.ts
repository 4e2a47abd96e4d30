/** The start of a list that may be long. */
export interface Some<T> {
  readonly first: T[];
  readonly total: number;
}

const MAX_LISTED = 100;

export const some = <T>(all: readonly T[]): Some<T> => ({ first: all.slice(0, MAX_LISTED), total: all.length });
