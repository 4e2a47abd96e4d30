// No rule applies to the owner. So an agent could leave a link in output/, and have the owner hand out its target.
import { FsError } from '../../base/errors.js';
import { childPath, isWithin } from '../../base/paths.js';
import { isDirectory } from '../mode.js';
import { CHANNEL, type Op } from '../policy/policy.js';
import { PolicyEvaluator } from '../policy/policy-evaluator.js';
import type { Entry, FollowedLinks } from '../vfs.js';
import type { Gate } from './gate.js';

/** Agents may have written there under an earlier policy, whatever today's says. */
const AGENTS_AREAS = [CHANNEL.output, CHANNEL.scratch, CHANNEL.artifacts];

const isOutput = (path: string): boolean => isWithin(path, CHANNEL.output);

/**
 * Refuses the owner's walk in a channel if an agent's link led it to what agents may not read. A link doesn't say who
 * made it, so each that lies where an agent could have made it counts. `agents` are those to ask `decide` about.
 */
export async function checkAgentLinks(
  { accessConfig, backing: { vfs }, options }: Gate,
  agents: Iterable<string>,
  { links, entry, attr }: FollowedLinks,
): Promise<void> {
  const { isChannel, rules } = accessConfig.current;
  if (!isChannel) return;
  const pathOf = async ({ parent, name }: Entry): Promise<string> =>
    childPath((await vfs.paths(parent))[0] as string, name);
  const suspects: string[] = [];
  for (const link of links) {
    const path = await pathOf(link);
    if (AGENTS_AREAS.some((area) => isWithin(path, area)) || rules?.verdict(path, 'create') !== 'deny')
      suspects.push(path);
  }
  if (suspects.length === 0) return;
  const targets = attr ? await vfs.paths(attr.ino) : [await pathOf(entry as Entry)];
  // An extract delivers such a link, and its target too.
  if (suspects.every(isOutput) && targets.some(isOutput)) return;
  const ops: Op[] = isDirectory(attr) ? ['read', 'list'] : ['read'];
  const evaluators = Array.from(agents, (agent) => new PolicyEvaluator(accessConfig, agent, options.decide));
  const isOpen = (path: string): boolean =>
    evaluators.every((evaluator) => evaluator.allowsOutright(path, ops)) &&
    // A search or a copy goes on below a directory without passing the link again.
    !(isDirectory(attr) && rules?.mayLimitBelow(path));
  if (targets.every(isOpen)) return;
  throw new FsError('EACCES', `the link ${suspects[0]} leads to what agents may not read; ask for its target by name`);
}
