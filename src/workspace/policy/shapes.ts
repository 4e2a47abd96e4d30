// Checks the shape of what a person wrote. A browser loads this, where a schema library would be a tenth of all.
export type JsonPath = readonly (string | number)[];

export interface Fault {
  readonly path: JsonPath;
  readonly message: string;
  readonly isUnknownKey?: boolean;
}

/** Adds to `faults` all that is wrong with a value. The result has its type only if nothing was. */
type Shape<T> = (value: unknown, path: JsonPath, faults: Fault[]) => T;

export const toDotPath = (path: JsonPath): string =>
  path
    .map((key) => (typeof key === 'string' && /^[\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`))
    .join('')
    .replace(/^\./, '');

function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (Array.isArray(value)) return 'a list';
  return Object(value) === value ? 'an object' : String(value);
}

/** `what` follows the word "expected". `read` sees only a value that fits. */
export const shape =
  <T>(what: string, fits: (value: unknown) => boolean, read: Shape<T> = (value) => value as T): Shape<T> =>
  (value, path, faults) => {
    if (fits(value)) return read(value, path, faults);
    const message = value === undefined ? `is missing: expected ${what}` : `expected ${what}, not ${describe(value)}`;
    faults.push({ path, message });
    return value as T;
  };

export const optional =
  <T>(read: Shape<T>): Shape<T | undefined> =>
  (value, path, faults) =>
    value === undefined ? undefined : read(value, path, faults);

export const text = (maxLength: number): Shape<string> =>
  shape(
    'a string',
    (value) => typeof value === 'string',
    (value, path, faults) => {
      if ((value as string).length > maxLength)
        faults.push({ path, message: `is longer than ${maxLength} characters` });
      return value as string;
    },
  );

/** In any case, and with any space around it. */
export function word<const Word extends string>(words: readonly Word[]): Shape<Word> {
  const read = shape<Word>(`one of ${words.join(', ')}`, (value) => words.includes(value as Word));
  return (value, path, faults) => read(typeof value === 'string' ? value.trim().toLowerCase() : value, path, faults);
}

export const list = <Item>(item: Shape<Item>, what: string, maxLength = Infinity): Shape<Item[]> =>
  shape(what, Array.isArray, (value, path, faults) => {
    const items = value as unknown[];
    if (items.length <= maxLength) return Array.from(items, (each, index) => item(each, [...path, index], faults));
    faults.push({ path, message: `has more than ${maxLength} entries` });
    return [];
  });

/** With no other keys than these. */
export function object<T>(fields: { [Key in keyof T]: Shape<T[Key]> }): Shape<T> {
  const keys = Object.keys(fields) as (keyof T & string)[];
  const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value);
  return shape('an object', isObject, (value, path, faults) => {
    const entries = keys.map((key) => [key, fields[key]((value as T)[key], [...path, key], faults)]);
    const message = `unknown key; the keys here are ${keys.join(', ')}`;
    for (const key in value as object)
      if (!Object.hasOwn(fields, key)) faults.push({ path: [...path, key], message, isUnknownKey: true });
    return Object.fromEntries(entries) as T;
  });
}
