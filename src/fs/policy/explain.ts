import { SluiceError } from '../../base/errors.js';
import { canonicalPath } from '../../base/paths.js';
import {
  fromWorkspace,
  OPS,
  type Op,
  type Policy,
  type Rule,
  underWorkspace,
  type Verdict,
  withDefaults,
} from './policy.js';
import { Rules } from './rules.js';

export interface Explanation {
  readonly verdict: Verdict;
  /** From the workspace's root. */
  readonly path: string;
  /** The rule that decides. None means that no prefix covers the path. */
  readonly rule: Rule | undefined;
  readonly reason: string;
}

/** Evaluates a path as it is written, so it follows no links. `/workspace` at its start is optional. */
export function explainPolicy(
  policy: Policy | undefined,
  isChannel: boolean,
  written: string,
  opName: string,
): Explanation {
  const op = opName.toLowerCase() as Op;
  if (!OPS.includes(op)) throw new SluiceError('usage', `"${opName}" is not an op.`, `Use one of ${OPS.join(', ')}.`);
  const full = canonicalPath(written);
  const path = written.startsWith('/') ? fromWorkspace(full) : full;
  const rules = new Rules(withDefaults(policy, isChannel).rules);
  const { area, globs, isOnTheWay } = rules.at(path);
  const verdict = rules.verdict(path, op);
  if (verdict === 'deny' && op === 'list' && isOnTheWay) {
    return { verdict: 'allow', path, rule: area, reason: 'it leads to a granted prefix, and shows only that way' };
  }
  if (!area) return { verdict, path, rule: undefined, reason: 'no prefix rule covers it' };
  const asks = (rule: Rule): boolean => rule.ask?.includes(op) ?? false;
  const refuses = (rule: Rule): boolean => !rule.ops.includes(op) && !asks(rule);
  const rule = [area, ...globs].find(verdict === 'deny' ? refuses : asks) ?? area;
  const name =
    rule.glob === undefined ? `the prefix ${underWorkspace(rule.prefix as string)}` : `the glob ${rule.glob}`;
  const says = { allow: `grants ${op}`, ask: `asks before ${op}`, deny: `does not grant ${op}` }[verdict];
  return { verdict, path, rule, reason: `${name} ${says}` };
}
