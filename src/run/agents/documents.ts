// Agents' files of settings, as objects.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../secrets/scrub.js';

export type Document = Record<string, unknown>;

export interface Format {
  /** Nothing unless the text is one well-formed object. */
  parse(text: string | undefined): Document | undefined;
  write(document: Document): string;
}

const formatWith = (parse: (text: string) => unknown, write: Format['write']): Format => ({
  write,
  parse(text) {
    try {
      const value = text === undefined ? undefined : parse(text.replace(/^\uFEFF/, ''));
      return isRecord(value) ? value : undefined;
    } catch {
      return undefined;
    }
  },
});

export const JSON_FORMAT = formatWith(JSON.parse, (document) => `${JSON.stringify(document, null, 2)}\n`);

export async function formatOf(path: string): Promise<Format | undefined> {
  if (path.endsWith('.toml')) {
    const { parse, stringify } = await import('smol-toml');
    return formatWith(parse, (document) => `${stringify(document)}\n`);
  }
  if (!/\.jsonc?$/.test(path)) return undefined;
  const { default: jsonc } = await import('jsonc-parser');
  return formatWith((text) => {
    const errors: never[] = [];
    const value: unknown = jsonc.parse(text, errors, { allowTrailingComma: true });
    return errors.length > 0 ? undefined : value;
  }, JSON_FORMAT.write);
}

export function pick(document: Document, keys: readonly string[] | undefined): Document {
  return keys ? Object.fromEntries(Object.entries(document).filter(([key]) => keys.includes(key))) : document;
}

/** `own` with what has changed from `base` to `newer`. Where both have changed, `newer` wins. */
export function merge(base: unknown, own: unknown, newer: unknown): unknown {
  if (isDeepStrictEqual(base, newer)) return own;
  if (!isRecord(own) || !(newer === undefined || isRecord(newer))) return newer;
  const [before, after] = [isRecord(base) ? base : {}, newer ?? {}];
  const keys = new Set([...Object.keys(own), ...Object.keys(after)]);
  const entries = [...keys].map((key) => [key, merge(before[key], own[key], after[key])]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** With `value` at a path of keys, unless something is there. */
export function withDefault(document: Document, [key = '', ...rest]: readonly string[], value: unknown): Document {
  const present = document[key];
  if (rest.length === 0) return { ...document, [key]: present ?? value };
  return { ...document, [key]: withDefault(isRecord(present) ? present : {}, rest, value) };
}
