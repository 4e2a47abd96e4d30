// The shape of a policy as people write it. Each message follows the name of the value that it is about.
import * as z from 'zod/mini';
import { OPS } from '../../fs/policy/policy.js';

const MAX_RULES = 1000;
const MAX_QUOTAS = 1000;
export const MAX_PATH_LENGTH = 4096;

function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (Array.isArray(value)) return 'a list';
  return Object(value) === value ? 'an object' : String(value);
}

export const expected = (what: string) => ({
  error: ({ input }: { input?: unknown }): string =>
    input === undefined ? `is missing: expected ${what}` : `expected ${what}, not ${describe(input)}`,
});

export function object<Shape extends z.core.$ZodLooseShape>(shape: Shape) {
  const unknownKey = `unknown key; the keys here are ${Object.keys(shape).join(', ')}`;
  return z.strictObject(shape, {
    error: (issue) => (issue.code === 'unrecognized_keys' ? unknownKey : expected('an object').error(issue)),
  });
}

export const list = <Item extends z.ZodMiniType>(item: Item, max: number) =>
  z.optional(z.array(item, expected('a list')).check(z.maxLength(max, `has more than ${max} entries`)));

/** In any case, and with any space around it. */
export const word = <const Word extends string>(words: readonly Word[]) =>
  z.pipe(
    z.transform((value) => (typeof value === 'string' ? value.trim().toLowerCase() : value)),
    z.enum(words, expected(`one of ${words.join(', ')}`)),
  );

const WHOLE = expected('a whole number, 0 or more');
const FRACTION = expected('a fraction above 0 and up to 1, such as 0.8');
const count = z.optional(z.int(WHOLE).check(z.gte(0, WHOLE)));
const warnAt = z.optional(z.number(FRACTION).check(z.gt(0, FRACTION), z.lte(1, FRACTION)));
export const quantity = z.optional(z.union([z.string(), z.number()], expected('a number, or a string with a unit')));
const path = z.optional(
  z.string(expected('a string')).check(z.maxLength(MAX_PATH_LENGTH, `is longer than ${MAX_PATH_LENGTH} characters`)),
);
const ops = z.array(word(OPS), expected('a list of ops, such as ["read", "list"] or []'));

const RULE = object({ prefix: path, glob: path, ops, ask: z.optional(ops) });
const QUOTA = object({ prefix: path, bytes: quantity, inodes: count, openFiles: count, warnAt });
export type WrittenRule = z.infer<typeof RULE>;
export type WrittenQuota = z.infer<typeof QUOTA>;

export const POLICY_IN_FILE = object({
  extends: z.optional(word(['defaults'])),
  rules: list(RULE, MAX_RULES),
  quotas: list(QUOTA, MAX_QUOTAS),
  openFiles: count,
  toolCallBytes: quantity,
  logEvents: count,
  anomalies: z.optional(word(['log', 'ask'])),
  retention: quantity,
  deadline: quantity,
});

export const POLICY_IN_CODE = object({
  ...POLICY_IN_FILE.shape,
  decide: z.optional(z.custom((value) => typeof value === 'function', expected('a function'))),
});
