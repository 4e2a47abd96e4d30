import { isWithin } from '../../base/paths.js';
import type { Quota } from '../store/usage.js';

export const OPS = ['read', 'write', 'create', 'delete', 'list'] as const;
export type Op = (typeof OPS)[number];
export type Verdict = 'allow' | 'ask' | 'deny';

/** Exactly one of `prefix` and `glob` is set. An op in `ask` is granted only with the owner's approval. */
export interface Rule {
  /** A canonical path from the workspace's root: `/input`, or `/`. */
  readonly prefix?: string;
  /** From the root, without a leading slash. One that has no slash at all matches at any depth. */
  readonly glob?: string;
  readonly ops: readonly Op[];
  readonly ask?: readonly Op[];
}

/** A policy that has been checked and put in one spelling. It is stored in the workspace as JSON. */
export interface Policy {
  /** Its prefix rules add to the mode's own, and replace only those for the same prefix. */
  readonly extends?: 'defaults';
  readonly rules: readonly Rule[];
  readonly quotas: readonly Quota[];
  /** How many files the agents may have open at once. */
  readonly openFiles?: number;
  /** What the agents' recorded tool calls may come to. */
  readonly toolCallBytes?: number;
  /** Agents are refused while the log holds this many events. */
  readonly logEvents?: number;
  /** Whether unusual behaviour is only logged, or also pauses the agent until the owner answers. */
  readonly anomalies?: 'log' | 'ask';
  /** How long audit events are kept. For ever by default. */
  readonly retentionMs?: number;
  /** How long after this is first stored the workspace is removed, whatever it holds. */
  readonly deadlineMs?: number;
}

/** The embedding program's own check, asked after the rules. It can only take away, and may be asked more than once. */
export type Decide = (request: { readonly path: string; readonly op: Op; readonly agent: string }) => Verdict;

export const CHANNEL = {
  input: '/input',
  output: '/output',
  scratch: '/scratch',
  artifacts: '/artifacts',
  meta: '/.meta',
} as const;
export const META_FILE = `${CHANNEL.meta}/workspace.json`;

const GIB = 2 ** 30;
const PROJECT_DEFAULTS: Policy = { rules: [{ prefix: '/', ops: OPS }], quotas: [] };
const CHANNEL_DEFAULTS: Policy = {
  rules: [
    { prefix: CHANNEL.input, ops: ['read', 'list'] },
    { prefix: CHANNEL.output, ops: ['write', 'create'] },
    { prefix: CHANNEL.scratch, ops: OPS },
    { prefix: CHANNEL.artifacts, ops: OPS },
    { prefix: CHANNEL.meta, ops: ['read', 'list'] },
  ],
  quotas: [
    { prefix: '/', bytes: 10 * GIB, inodes: 1_000_000 },
    { prefix: CHANNEL.scratch, bytes: GIB, inodes: 1_000_000 },
  ],
  openFiles: 4096,
  toolCallBytes: GIB,
  logEvents: 20_000_000,
};

/** Fills in what a policy leaves unsaid. */
export function withDefaults(policy: Policy | undefined, isChannel: boolean): Policy {
  const defaults = isChannel ? CHANNEL_DEFAULTS : PROJECT_DEFAULTS;
  const { rules = [], quotas = [] } = policy ?? {};
  const prefixes = rules.flatMap((rule) => rule.prefix ?? []) as (string | undefined)[];
  const keepsDefaults = prefixes.length === 0 || policy?.extends === 'defaults';
  const merged = new Map(defaults.quotas.map((quota) => [quota.prefix, quota]));
  for (const quota of quotas) merged.set(quota.prefix, { ...merged.get(quota.prefix), ...quota });
  return {
    ...defaults,
    ...policy,
    rules: [...defaults.rules.filter(({ prefix }) => keepsDefaults && !prefixes.includes(prefix)), ...rules],
    // So that a full scratch/ never blocks output/.
    quotas: [...merged.values()].map((quota) =>
      isChannel && quota.prefix === CHANNEL.scratch ? { ...quota, isApart: true } : quota,
    ),
  };
}

/** As policies and agents spell a path. */
export const underWorkspace = (path: string): string => (path === '/' ? '/workspace' : `/workspace${path}`);

/** The reverse. A path that is spelled otherwise stays as it is. */
export const fromWorkspace = (path: string): string =>
  isWithin(path, '/workspace') ? path.slice('/workspace'.length) || '/' : path;
