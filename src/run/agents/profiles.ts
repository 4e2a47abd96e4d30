// All that is particular to one coding agent.
import { basename } from 'node:path';
import type { Place } from '../sharing/places.js';

/** A file of which, with `keys`, only those count. */
export type Part = Place | { readonly file: Place; readonly keys: readonly string[] };

export interface AgentProfile {
  /** As `--agent` names it. */
  readonly name: string;
  /** The programs and npm packages that start it. */
  readonly commands: readonly string[];
  /** Whose models it uses unless its settings say otherwise. */
  readonly provider?: string | undefined;
  /** The directories that it keeps its conversations and settings in. */
  readonly state: readonly Place[];
  /** Files that arrive without their secrets. Nothing of them goes back. */
  readonly settings?: readonly Part[] | undefined;
  /** Directories of the person's own commands, skills and plugins. */
  readonly extensions?: readonly Place[] | undefined;
  /** Kept the same as the host's. None may be able to name a program for the host to run. */
  readonly logins?: readonly Part[] | undefined;
  /** Secret variables that are its login. */
  readonly variables?: readonly string[] | undefined;
}

const within = (parent: Place, names: string): Place[] => names.split(' ').map((name) => `${parent}/${name}`);

const CLAUDE = '($CLAUDE_CONFIG_DIR|~/.claude)';
/** It also lists every project of the person's, with what was done there. */
const CLAUDE_JSON = '($CLAUDE_CONFIG_DIR|~)/.claude.json';
const CODEX = '($CODEX_HOME|~/.codex)';
const GEMINI = '($GEMINI_CLI_HOME|~)/.gemini';
const OPENCODE = '($OPENCODE_CONFIG_DIR|$XDG_CONFIG_HOME/opencode)';

export const AGENTS: readonly AgentProfile[] = [
  {
    name: 'claude',
    commands: ['claude', 'claude-code', '@anthropic-ai/claude-code'],
    provider: 'anthropic',
    state: [CLAUDE],
    settings: [
      ...within(CLAUDE, 'settings.json keybindings.json CLAUDE.md'),
      { file: CLAUDE_JSON, keys: ['mcpServers', 'customApiKeyResponses', 'editorMode', 'autoUpdates'] },
    ],
    extensions: within(CLAUDE, 'agents commands hooks output-styles plugins rules skills local'),
    logins: [
      ...within(CLAUDE, '.credentials.json'),
      {
        file: CLAUDE_JSON,
        keys: ['oauthAccount', 'primaryApiKey', 'userID', 'hasCompletedOnboarding', 'lastOnboardingVersion', 'theme'],
      },
    ],
  },
  {
    name: 'codex',
    commands: ['codex', '@openai/codex'],
    provider: 'openai',
    state: [CODEX],
    settings: within(CODEX, 'config.toml hooks.json AGENTS.md'),
    extensions: [...within(CODEX, 'packages plugins prompts rules skills'), '~/.agents/skills'],
    logins: within(CODEX, 'auth.json'),
  },
  {
    name: 'gemini',
    commands: ['gemini', '@google/gemini-cli'],
    provider: 'google',
    state: [GEMINI],
    settings: within(GEMINI, 'settings.json GEMINI.md .env'),
    extensions: within(GEMINI, 'agents commands extensions policies skills'),
    logins: within(GEMINI, 'oauth_creds.json google_accounts.json'),
  },
  {
    name: 'opencode',
    commands: ['opencode', 'opencode-ai'],
    state: [OPENCODE, '$XDG_DATA_HOME/opencode', '$XDG_STATE_HOME/opencode'],
    settings: ['$OPENCODE_CONFIG', ...within(OPENCODE, 'opencode.json opencode.jsonc tui.json AGENTS.md package.json')],
    extensions: [
      ...within(OPENCODE, 'agent agents command commands node_modules plugin plugins skills themes tools'),
      '$XDG_CACHE_HOME/opencode',
    ],
    logins: ['$XDG_DATA_HOME/opencode/auth.json'],
  },
  {
    name: 'amp',
    commands: ['amp', '@sourcegraph/amp'],
    state: ['$XDG_DATA_HOME/amp', '$XDG_CONFIG_HOME/amp'],
    settings: ['$XDG_CONFIG_HOME/amp/settings.json'],
    logins: ['$XDG_DATA_HOME/amp/secrets.json'],
    variables: ['AMP_API_KEY'],
  },
  {
    name: 'copilot',
    commands: ['copilot', '@github/copilot'],
    state: ['($COPILOT_HOME|~/.copilot)'],
    settings: within('($COPILOT_HOME|~/.copilot)', 'config.json mcp-config.json'),
    variables: ['COPILOT_GITHUB_TOKEN'],
  },
];

/** These start the program that they are given. */
const RUNNERS = ['npx', 'bunx', 'pnpx', 'env'];

export const fileOf = (part: Part): Place => (typeof part === 'string' ? part : part.file);
export const keysOf = (part: Part): readonly string[] | undefined => (typeof part === 'string' ? undefined : part.keys);

/** The agents that a command line starts, or that `named` names. */
export function agentsOf(
  profiles: readonly AgentProfile[],
  command: readonly string[],
  named: string | undefined,
): AgentProfile[] {
  const word = command.find((one) => !RUNNERS.includes(basename(one)) && !/^-|^\w+=/.test(one)) ?? '';
  const program = (word.startsWith('@') ? word : basename(word)).replace(/(?<=.)@[^@]*$/, '');
  const names = ({ name, commands }: AgentProfile): boolean => [name, ...commands].includes(named?.toLowerCase() ?? '');
  return profiles.filter((profile) => profile.commands.includes(program) || names(profile));
}
