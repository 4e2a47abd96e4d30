import * as z from 'zod/mini';
import { type Decide, OPS, type Op, type Policy, type Rule, underWorkspace } from '../gate/policy.js';
import type { Quota } from '../store/usage.js';
import { SluiceError } from '../vfs/errors.js';
import { normalizeGlob, normalizePrefix } from './policy-paths.js';
import { parseDuration, parseSize } from './quantities.js';

const MAX_RULES = 1000;
const MAX_QUOTAS = 1000;
const MAX_PATH_LENGTH = 4096;

/** A policy as people write it, in a file or for the SDK. */
export interface PolicyInput {
  readonly rules?: readonly {
    /** `/workspace/input`. A rule has either this or `glob`. */
    readonly prefix?: string;
    readonly glob?: string;
    readonly ops: readonly Op[];
    /** Granted only with the owner's approval. */
    readonly ask?: readonly Op[];
  }[];
  readonly quotas?: readonly {
    /** The whole workspace by default. */
    readonly prefix?: string;
    /** A number of bytes, or a size such as `1GiB`. */
    readonly bytes?: number | string;
    readonly inodes?: number;
    readonly openFiles?: number;
    /** The fraction of a limit at which to warn. 0.8 by default. */
    readonly warnAt?: number;
  }[];
  readonly openFiles?: number;
  readonly anomalies?: 'log' | 'ask';
  /** How long audit events are kept: seconds, or a duration such as `30d`. */
  readonly retention?: number | string;
  /** For the SDK alone. It is never stored, so `parsePolicy` leaves it out of its result. */
  readonly decide?: Decide;
}

const expected = (what: string) => ({
  error: ({ input }: { input?: unknown }): string =>
    input === undefined ? `is missing: expected ${what}` : `expected ${what}, not ${describe(input)}`,
});

function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.slice(0, 40));
  if (Array.isArray(value)) return 'a list';
  return Object(value) === value ? 'an object' : String(value);
}

const object = <Shape extends z.core.$ZodLooseShape>(shape: Shape) =>
  z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown key; the keys here are ${Object.keys(shape).join(', ')}`
        : expected('an object').error(issue),
  });
const word = <const Words extends readonly string[]>(words: Words) => {
  const error = expected(`one of ${words.join(', ')}`);
  return z.pipe(z.string(error).check(z.trim(), z.toLowerCase()), z.enum(words, error));
};
const list = <Item extends z.ZodMiniType>(item: Item, max: number) =>
  z.array(item, expected('a list')).check(z.maxLength(max, `has more than ${max} entries`));

const COUNT = expected('a whole number, 0 or more');
const FRACTION = expected('a fraction above 0 and up to 1, such as 0.8');
const count = z.optional(z.int(COUNT).check(z.gte(0, COUNT)));
const quantity = z.optional(z.union([z.string(), z.number()], expected('a number, or a string with a unit')));
const path = z.optional(
  z.string(expected('a string')).check(z.maxLength(MAX_PATH_LENGTH, `is longer than ${MAX_PATH_LENGTH} characters`)),
);
const ops = z.array(word(OPS), expected('a list of ops, such as ["read", "list"] or []'));
const warnAt = z.optional(z.number(FRACTION).check(z.gt(0, FRACTION), z.lte(1, FRACTION)));

const RULE = object({ prefix: path, glob: path, ops, ask: z.optional(ops) });
const QUOTA = object({ prefix: path, bytes: quantity, inodes: count, openFiles: count, warnAt });
const FIELDS = {
  rules: z.optional(list(RULE, MAX_RULES)),
  quotas: z.optional(list(QUOTA, MAX_QUOTAS)),
  openFiles: count,
  anomalies: z.optional(word(['log', 'ask'])),
  retention: quantity,
};
const IN_FILE = object(FIELDS);
const IN_CODE = object({
  ...FIELDS,
  decide: z.optional(z.custom((value) => typeof value === 'function', expected('a function'))),
});

export type JsonPath = readonly (string | number)[];

export interface PolicyDocument {
  value: unknown;
  /** `file:line:column` of a value or its key, or of what holds it if it is missing. */
  place(path: JsonPath): string;
}

/** Names a place in the input for an error. */
type Place = (path: JsonPath) => string;

/** Checks all of a policy and puts it in one spelling. An error names its place as a JSON path. */
export function parsePolicy(input: unknown): Policy {
  return normalize(IN_CODE.safeParse(input), (path) => z.core.toDotPath(['policy', ...path]));
}

/** Like `parsePolicy`, for what a file holds. An error names its line and column. */
export function parsePolicyDocument({ value, place }: PolicyDocument): Policy {
  return normalize(IN_FILE.safeParse(value), (path) =>
    path.length > 0 ? `${place(path)}: ${z.core.toDotPath(path)}` : place(path),
  );
}

function normalize(result: z.core.util.SafeParseResult<z.output<typeof IN_FILE>>, place: Place): Policy {
  if (!result.success) {
    const { issues } = result.error;
    // A misspelled key also makes the right one missing. The misspelling is the cause.
    const unknown = issues.find((issue) => issue.code === 'unrecognized_keys');
    const issue = unknown ?? (issues[0] as z.core.$ZodIssue);
    const path = [...issue.path, ...(unknown?.keys.slice(0, 1) ?? [])] as JsonPath;
    throw new SluiceError('bad-policy', `${place(path)}: ${issue.message}.`);
  }
  const { rules = [], quotas = [], openFiles, anomalies, retention } = result.data;
  const policy = withoutUndefined({
    rules: rules.map((rule, index) => normalizeRule(rule, (path) => place(['rules', index, ...path]))),
    quotas: quotas.map((quota, index) => normalizeQuota(quota, (path) => place(['quotas', index, ...path]))),
    openFiles,
    anomalies,
    retentionMs: convert(retention, (value) => parseDuration(value, 'the duration'), place, 'retention'),
  });
  for (const kind of ['rules', 'quotas'] as const) {
    const first = new Map<string, number>();
    for (const [index, { prefix }] of policy[kind].entries()) {
      if (prefix === undefined) continue;
      const earlier = first.get(prefix);
      if (earlier !== undefined) {
        const cause = `${place([kind, index])}: there are two ${kind} for ${underWorkspace(prefix)}.`;
        throw new SluiceError('bad-policy', cause, `Merge it with the other, at ${place([kind, earlier])}.`);
      }
      first.set(prefix, index);
    }
  }
  return { ...policy, rules: policy.rules.flatMap(inBothSpellings) };
}

/** An accented name looks the same composed and decomposed. A glob only takes away, so it can safely cover both. */
function inBothSpellings(rule: Rule): Rule[] {
  const { glob } = rule;
  if (glob === undefined) return [rule];
  return [...new Set([glob.normalize('NFC'), glob.normalize('NFD'), glob])].map((glob) => ({ ...rule, glob }));
}

function normalizeRule({ prefix, glob, ops, ask = [] }: z.output<typeof RULE>, place: Place): Rule {
  if ((prefix === undefined) === (glob === undefined)) {
    throw new SluiceError('bad-policy', `${place([])}: a rule needs exactly one of "prefix" and "glob".`);
  }
  return withoutUndefined({
    prefix: convert(prefix, normalizePrefix, place, 'prefix'),
    glob: convert(glob, normalizeGlob, place, 'glob'),
    ops: OPS.filter((op) => ops.includes(op) && !ask.includes(op)),
    ask: ask.length > 0 ? OPS.filter((op) => ask.includes(op)) : undefined,
  });
}

function normalizeQuota({ prefix, ...limits }: z.output<typeof QUOTA>, place: Place): Quota {
  if (Object.values(limits).every((limit) => limit === undefined)) {
    throw new SluiceError('bad-policy', `${place([])}: a quota needs "bytes", "inodes" or "openFiles".`);
  }
  return withoutUndefined({
    prefix: convert(prefix, normalizePrefix, place, 'prefix') ?? '/',
    ...limits,
    bytes: convert(limits.bytes, (value) => parseSize(value, 'the size'), place, 'bytes'),
  });
}

/** Converts the value of `key` if there is one, and adds its place to an error. */
function convert<From, To>(
  value: From | undefined,
  parse: (value: From) => To,
  place: Place,
  key: string,
): To | undefined {
  try {
    return value === undefined ? undefined : parse(value);
  } catch (error) {
    if (!(error instanceof SluiceError)) throw error;
    throw new SluiceError('bad-policy', `${place([key])}: ${error.message}`, ...error.cures);
  }
}

function withoutUndefined<Value extends object>(value: Value): Value {
  return Object.fromEntries(Object.entries(value).filter(([, entry]) => entry !== undefined)) as Value;
}
