import { isAbsolute } from 'node:path';
import { isWithin } from '../../base/paths.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { loadProfiles } from './own-profiles.js';
import { type AgentProfile, agentsOf, launcherOf } from './profiles.js';

const KEY = 'last_agent';
const PLAIN_WORD = /^(npx|bunx|pnpx|-y|--yes|@?[\w-]+(\/[\w-]+)?(@[\w.]+)?)$/;

interface LastAgent {
  readonly name?: unknown;
  readonly command?: unknown;
  readonly session?: unknown;
}

/** Only the words that start the agent are kept. The others may be a prompt. */
export function noteAgent(local: LocalWorkspace, { name }: AgentProfile, command: readonly string[]): Promise<void> {
  return local.writeGrouped(async () => {
    const last = await local.store.setting<LastAgent>(KEY);
    const session = last?.name === name ? last.session : undefined;
    await local.store.saveSetting(KEY, { name, command: launcherOf(command), session });
  });
}

/** Only inside a transaction. */
export async function noteSession({ store }: LocalWorkspace, session: string | undefined): Promise<void> {
  const last = await store.setting<LastAgent>(KEY);
  if (last && last.session !== session) await store.saveSetting(KEY, { ...last, session });
}

/** The command that takes up the conversation of the agent that ran last, unless `wanted` names another. */
export async function resumingCommand(local: LocalWorkspace, wanted?: string): Promise<string[] | undefined> {
  const last = await local.read(() => local.store.setting<LastAgent>(KEY));
  const agent = last && (await loadProfiles()).find(({ name }) => name === last.name);
  if (!agent || (wanted !== undefined && agentsOf([agent], [], wanted).length === 0)) return undefined;
  // The workspace's file may be a stranger's, and the command gets the agent's login.
  const words = Array.isArray(last.command) ? last.command.map(String) : [];
  const isHosts = (word: string): boolean =>
    isAbsolute(word) ? !word.includes('/..') && !isWithin(word, local.base ?? '/') : PLAIN_WORD.test(word);
  const isSafe = words.every(isHosts) && agentsOf([agent], words, undefined).length > 0;
  const session = agent.resumeSession && /^\w[\w-]+$/.test(String(last.session ?? '')) && String(last.session);
  const resume = session ? [...(agent.resumeSession ?? []), session] : agent.resume;
  return [...(isSafe ? launcherOf(words) : agent.commands.slice(0, 1)), ...(resume ?? [])];
}
