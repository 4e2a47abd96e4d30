import { type $ZodError, type $ZodIssue, toDotPath } from 'zod/v4/core';
import { SluiceError } from '../../base/errors.js';
import { type Decide, OPS, type Op, type Policy, type Rule, underWorkspace } from '../../fs/policy/policy.js';
import type { Quota } from '../../fs/store/usage.js';
import { normalizeGlob, normalizePrefix } from './paths.js';
import { parseDuration, parseSize } from './quantities.js';
import { POLICY_IN_CODE, POLICY_IN_FILE, type WrittenQuota, type WrittenRule } from './schema.js';

export type JsonPath = readonly (string | number)[];

/** Every process that opens the workspace compiles them. */
const MAX_GLOB_CHARACTERS = 65_536;

/** A policy as people write it, in a file or for the SDK. */
export interface PolicyInput {
  /** Its prefix rules add to the mode's own, instead of replacing them. */
  readonly extends?: 'defaults';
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
  /** What the agents' recorded tool calls may come to: a number, or a size such as `1GiB`. */
  readonly toolCallBytes?: number | string;
  /** Agents are refused while the log holds this many events. */
  readonly logEvents?: number;
  readonly anomalies?: 'log' | 'ask';
  /** How long audit events are kept: seconds, or a duration such as `30d`. */
  readonly retention?: number | string;
  /** How long from now until the workspace is removed, whatever it holds: seconds, or a duration such as `7d`. */
  readonly deadline?: number | string;
  /** For the SDK alone. It is never stored, so `parsePolicy` leaves it out of its result. */
  readonly decide?: Decide;
}

export interface JsonDocument {
  value: unknown;
  /** `file:line:column` of a value or its key, or of what holds it if it is missing. */
  place(path: JsonPath): string;
}

/** Names a place in the input for an error. */
type Place = (path: JsonPath) => string;

/** Checks all of a policy and puts it in one spelling. An error names its place as a JSON path. */
export function parsePolicy(input: unknown): Policy {
  return normalize(POLICY_IN_CODE, input, (path) => toDotPath(['policy', ...path]));
}

/** Like `parsePolicy`, for what a file holds. An error names its line and column. */
export function parsePolicyDocument(document: JsonDocument): Policy {
  return normalize(POLICY_IN_FILE, document.value, placesIn(document));
}

/** Names a place by its line and column, and by its JSON path. */
export const placesIn =
  ({ place }: JsonDocument): Place =>
  (path) =>
    path.length > 0 ? `${place(path)}: ${toDotPath(path)}` : place(path);

/** Why a value doesn't fit its schema, and where. */
export function describeMisfit({ issues }: $ZodError, place: Place): string {
  // A misspelled key also makes the right one missing. The misspelling is the cause.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? (issues[0] as $ZodIssue);
  const path = issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0]] : issue.path;
  return `${place(path as JsonPath)}: ${issue.message}.`;
}

function normalize(schema: typeof POLICY_IN_FILE | typeof POLICY_IN_CODE, input: unknown, place: Place): Policy {
  const { data: checked, error } = schema.safeParse(input);
  if (error) throw new SluiceError('bad-policy', describeMisfit(error, place));
  const { rules = [], quotas = [], openFiles, toolCallBytes, logEvents, anomalies, retention } = checked;
  if (rules.reduce((sum, { glob = '' }) => sum + glob.length, 0) > MAX_GLOB_CHARACTERS) {
    throw new SluiceError(
      'bad-policy',
      `${place(['rules'])}: the globs have over ${MAX_GLOB_CHARACTERS} characters in all.`,
    );
  }
  const policy = withoutUndefined({
    extends: checked.extends,
    rules: rules.map((rule, index) => normalizeRule(rule, (path) => place(['rules', index, ...path]))),
    quotas: quotas.map((quota, index) => normalizeQuota(quota, (path) => place(['quotas', index, ...path]))),
    openFiles,
    toolCallBytes: convert(toolCallBytes, (value) => parseSize(value, 'the size'), place, 'toolCallBytes'),
    logEvents,
    anomalies,
    retentionMs: convert(retention, (value) => parseDuration(value, 'the duration'), place, 'retention'),
    deadlineMs: convert(checked.deadline, (value) => parseDuration(value, 'the duration'), place, 'deadline'),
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

function normalizeRule({ prefix, glob, ops, ask = [] }: WrittenRule, place: Place): Rule {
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

function normalizeQuota({ prefix, ...limits }: WrittenQuota, place: Place): Quota {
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
    throw new SluiceError('bad-policy', `${place([key])}: ${error.message}`, ...error.remedies);
  }
}

function withoutUndefined<Value extends object>(value: Value): Value {
  return Object.fromEntries(Object.entries(value).filter(([, entry]) => entry !== undefined)) as Value;
}
