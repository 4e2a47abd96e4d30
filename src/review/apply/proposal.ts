import { isDirectory, typeOf } from '../../fs/mode.js';
import type { ProjectWorkspace } from '../../workspace/core.js';
import type { Comparison, DiffEntry } from '../diff/comparison.js';
import { Ignored } from '../diff/ignored.js';
import type { Resolution } from '../diff/merge.js';
import type { DivergedRepository } from '../git/arrival.js';
import type { HeadMove } from '../git/delivery.js';
import { GitPlan } from '../git/plan.js';
import { findUntrusted } from '../git/trust.js';
import { BranchPlan, type NewBranch } from './branch.js';
import { type Choice, choose, cutToHunks, digestOf } from './choice.js';
import { guardGroupRights } from './groups.js';
import { readAttributes } from './host-attributes.js';
import { busyFiles, checkWritable } from './obstacles.js';
import { type Facts, type Picks, type Plan, Planner } from './plan.js';
import type { Objection } from './refusal.js';

export interface ProposalOptions {
  /** For some of the chosen files, by path, the ids of the only hunks to apply. The others stay changes. */
  readonly hunks?: Readonly<Record<string, readonly string[]>> | undefined;
  /** Allows files from which git, an editor, a shell or a coding agent could run a program unasked. */
  readonly trust?: boolean | undefined;
  /** Settles conflicts. As in git, seen from the project: ours is the person's side, theirs the workspace's. */
  readonly conflicts?: Resolution | undefined;
  /** @internal With `conflicts`, settles the conflicts of some text files one by one. */
  readonly picks?: Picks | undefined;
  /** Also applies what git ignores. Otherwise only a path that names an ignored file or tree does. */
  readonly ignored?: boolean | undefined;
  /** Puts the commits and the uncommitted changes on this new branch instead. The checkout and the workspace stay as they are. */
  readonly branch?: string | undefined;
}

/** All that an apply would do. A dry run, a confirmation and the apply itself each make one, and the digest ties them. */
export interface Proposal {
  readonly choice: Choice;
  readonly plan: Plan;
  readonly digest: string;
  readonly conflicts: readonly Objection[];
  readonly untrusted: readonly Objection[];
  /** What is written, and the changes that this delivers. */
  readonly accepted: readonly DiffEntry[];
  readonly applied: readonly DiffEntry[];
  /** What leaves the workspace, except for the files of which only some hunks are chosen. */
  readonly done: readonly DiffEntry[];
  readonly partial: ReadonlySet<string>;
  /** Those whose refs and index are delivered. */
  readonly repositories: readonly string[];
  readonly diverged: DivergedRepository[];
  readonly headMoves: HeadMove[];
  readonly branches: NewBranch[];
}

/** It writes nothing but to `directory`, which must last as long as the proposal. */
export async function propose(
  workspace: ProjectWorkspace,
  comparison: Comparison,
  areas: readonly string[],
  options: ProposalOptions,
  directory: string,
): Promise<Proposal> {
  const choice = await choose(workspace, comparison, areas, { verb: 'apply', withIgnored: options.ignored ?? false });
  const { branch } = options;
  const proposal = await (branch === undefined
    ? forCheckout(comparison, choice, options)
    : forBranch(comparison, choice, branch, directory));
  const found = options.trust
    ? []
    : [...proposal.untrusted, ...(await findUntrusted(proposal.applied, comparison.host))];
  const untrusted = [...new Map(found.map((objection) => [objection.path, objection])).values()];
  if (proposal.conflicts.length + untrusted.length === 0) checkWritable(comparison.host, proposal.plan);
  return { ...proposal, choice, untrusted };
}

type Outcome = Omit<Proposal, 'choice'>;

async function forCheckout(comparison: Comparison, choice: Choice, options: ProposalOptions): Promise<Outcome> {
  const { all, chosen, repositories, unreviewed } = choice;
  const { host } = comparison;
  const parts = await cutToHunks(choice, options.hunks ?? {});
  const git = await GitPlan.make(comparison, choice);
  const writes = git.writes.map((write) => parts.get(write.path) ?? write);
  const deletesDirectory = writes.some(({ before, after }) => isDirectory(before) && !after);
  const ignored = deletesDirectory ? await Ignored.in(comparison) : undefined;
  const facts: Facts = {
    ...git.facts,
    whyBusy: busyFiles(host),
    isIgnored: (path) => ignored?.has(path, isDirectory(host.stat(path))) ?? false,
  };
  const plan = await new Planner(comparison, repositories, options.conflicts, facts, options.picks).make(all, writes);
  const skipped = new Set(plan.skipped.map(({ path }) => path));
  const accepted = writes.filter(({ path }) => !plan.declined.has(path) && !skipped.has(path));
  for (const { path, from, after, isCopy } of accepted) {
    const source = from === undefined || isCopy ? undefined : host.stat(from);
    const attributes = source && after && typeOf(source) === typeOf(after) && readAttributes(host, from as string);
    if (attributes) plan.inherited.set(path, attributes);
    // What is ignored is built, not a source. With today's time it could pass for newer than its sources.
    if (unreviewed.has(path) && !plan.merged.has(path)) plan.keepsTime.add(path);
  }
  guardGroupRights(plan, host);
  const { diverged, headMoves } = git;
  // The person's side counts where it is merged or overruled.
  const personsSide = [...plan.merged, ...plan.settled.map(({ path }) => path)].map((path) => [
    path,
    host.stat(path)?.stamp,
  ]);
  const resolutions = options.picks ? [options.conflicts, options.picks] : options.conflicts;
  return {
    plan,
    digest: digestOf(chosen, options.hunks, resolutions, personsSide, diverged, headMoves),
    conflicts: [...git.conflicts, ...plan.conflicts],
    untrusted: git.untrusted,
    accepted,
    applied: accepted,
    done: chosen.filter(({ path }) => !skipped.has(path)),
    partial: new Set(parts.keys()),
    repositories: git.delivered,
    diverged,
    headMoves,
    branches: [],
  };
}

async function forBranch(comparison: Comparison, choice: Choice, name: string, directory: string): Promise<Outcome> {
  const { all, chosen, repositories } = choice;
  const { writes, applied, branches, conflicts, skipped, untrusted } = await new BranchPlan(
    comparison,
    choice,
    name,
    directory,
  ).make();
  const plan = await new Planner(comparison, repositories).make(all, writes);
  plan.skipped.push(...skipped);
  return {
    plan,
    digest: digestOf([...chosen, ...all.filter(({ path }) => repositories.of(path) !== undefined)], name),
    conflicts: [...conflicts, ...plan.conflicts],
    untrusted,
    accepted: writes,
    applied,
    done: [],
    partial: new Set(),
    repositories: [],
    diverged: [],
    headMoves: [],
    branches,
  };
}
