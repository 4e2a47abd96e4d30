import { isAbsolute } from 'node:path';
import { isWithin } from '../../base/paths.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { loadProfiles } from './own-profiles.js';
import { type AgentProfile, agentsOf, launcherOf } from './profiles.js';

const KEY = 'last_agent';
const PLAIN_WORD = /^(npx|bunx|pnpx|-y|--yes|@?[\w-]+(\/[\w-]+)?(@[\w.]+)?)$/;

/** Only the words that start the agent are kept. The others may be a prompt. */
export function noteAgent(local: LocalWorkspace, { name }: AgentProfile, command: readonly string[]): Promise<void> {
  return local.writeGrouped(() => local.store.saveSetting(KEY, { name, command: launcherOf(command) }));
}

/** The command that takes up the conversation of the agent that ran last, if one has. */
export async function resumingCommand(local: LocalWorkspace): Promise<string[] | undefined> {
  const last = await local.read(() => local.store.setting<{ name?: unknown; command?: unknown }>(KEY));
  const agent = last && (await loadProfiles()).find(({ name }) => name === last.name);
  if (!agent) return undefined;
  // The workspace's file may be a stranger's, and the command gets the agent's login.
  const words = Array.isArray(last.command) ? last.command.map(String) : [];
  const isHosts = (word: string): boolean =>
    isAbsolute(word) ? !word.includes('/..') && !isWithin(word, local.base ?? '/') : PLAIN_WORD.test(word);
  const isSafe = words.every(isHosts) && agentsOf([agent], words, undefined).length > 0;
  return [...(isSafe ? launcherOf(words) : agent.commands.slice(0, 1)), ...(agent.resume ?? [])];
}
