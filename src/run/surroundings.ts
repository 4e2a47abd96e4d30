import { loadProfiles } from './agents/own-profiles.js';
import { type AgentProfile, agentsOf } from './agents/profiles.js';
import { AgentSettings } from './agents/settings.js';
import type { ModelKeys } from './models/keys.js';
import type { RunOptions } from './options.js';
import type { Reach } from './sandbox/spec.js';
import { sortVariables } from './secrets/variables.js';
import { findSharing, type Sharing } from './sharing/sharing.js';

/** The sandbox's proxy takes their place. */
const PROXY_VARIABLES = ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'].flatMap((name) => [
  name,
  name.toUpperCase(),
]);

/** What a command in a project gets of the person's files and variables. Finding it changes nothing. */
export class Surroundings {
  private constructor(
    readonly sharing: Sharing,
    readonly profiles: readonly AgentProfile[],
    /** The agents that it starts. */
    readonly agents: readonly AgentProfile[],
    private readonly options: RunOptions,
    private readonly keys: ModelKeys,
  ) {}

  static async find(
    command: readonly string[],
    { reach, cwd }: { reach: Reach; cwd: string },
    options: RunOptions,
    keys: ModelKeys,
  ): Promise<Surroundings> {
    const [profiles, given] = [await loadProfiles(), options.env ?? {}];
    const agents = agentsOf(profiles, command, options.agent);
    const env = { ...process.env, ...given };
    const sharing = await findSharing({ reach, cwd, program: command[0], env, given, profiles, agents });
    for (const agent of agents)
      sharing.seeds.push(...(await new AgentSettings(agent, keys, sharing.paths, reach.root).seeds()));
    return new Surroundings(sharing, profiles, agents, options, keys);
  }

  /** Ask once the logins are lent, since they can hold keys too. */
  variables(hasProxy: boolean): { env: Record<string, string>; withheld: Map<string, string>; brokered: string[] } {
    const given = Object.keys(this.options.env ?? {});
    const brokered = this.keys.variables();
    const logins = this.agents.flatMap(({ variables = [] }) => variables).filter((name) => process.env[name]);
    const decided = new Set([...given, ...Object.keys(brokered), ...logins, ...(hasProxy ? PROXY_VARIABLES : [])]);
    const { passed, withheld } = sortVariables(process.env, decided);
    const SLUICE_PATH = this.options.env?.PATH ?? process.env.PATH ?? '';
    const own = Object.fromEntries(logins.map((name) => [name, process.env[name] as string]));
    return {
      env: { ...passed, ...own, ...this.sharing.git.env, SLUICE_PATH, ...brokered },
      withheld,
      brokered: Object.keys(brokered),
    };
  }
}
