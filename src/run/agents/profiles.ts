// All that is particular to one coding agent.

import { basename } from 'node:path';
import type { Place } from '../sharing/places.js';
import { OPENCODE_PLUGIN } from './opencode-plugin.js';

/** A file of which only `keys` count, and of the projects that it lists under `projectsIn` (or at its top) only this one. */
export type Part = Place | { readonly file: Place; readonly keys?: readonly string[]; readonly projectsIn?: string };

export const HOOK_KINDS = ['prompt', 'tool', 'tool-end', 'tool-failed', 'stop'] as const;
export type HookKind = (typeof HOOK_KINDS)[number];

export interface Hooks {
  /** The settings that take them, as Claude Code's do unless `style` says otherwise. */
  readonly file: Place;
  readonly style?: 'codex';
  /** By the agent's name for each. */
  readonly events?: Readonly<Record<string, HookKind>>;
}

/** Where an agent's settings take the base URL of a provider that it has a key for. */
interface BaseUrls {
  readonly file: Place;
  readonly urls: readonly { readonly provider: string; readonly at: readonly string[]; readonly ending?: string }[];
  /** A login with this key is a subscription's, which talks to another host. */
  readonly unlessLoginHas?: string;
}

export interface AgentProfile {
  /** As `--agent` names it. */
  readonly name: string;
  /** The programs and npm packages that start it. */
  readonly commands: readonly string[];
  /** The arguments that take up its latest conversation. */
  readonly resume?: readonly string[] | undefined;
  /** Those to put before a conversation's id, if its hooks have given one. */
  readonly resumeSession?: readonly string[] | undefined;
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
  /** Files of Sluice's own, by their places. */
  readonly files?: Readonly<Record<Place, string>> | undefined;
  /** What its own sandbox leaves in the project, empty. */
  readonly placeholders?: readonly string[] | undefined;
  readonly hooks?: Hooks | undefined;
  readonly baseUrls?: BaseUrls | undefined;
}

const within = (parent: Place, names: string): Place[] => names.split(' ').map((name) => `${parent}/${name}`);

const CLAUDE = '($CLAUDE_CONFIG_DIR|~/.claude)';
/** It also lists every project of the person's, with what was done there. */
const CLAUDE_JSON = '($CLAUDE_CONFIG_DIR|~)/.claude.json';
const CODEX = '($CODEX_HOME|~/.codex)';
const GEMINI = '($GEMINI_CLI_HOME|~)/.gemini';
const TURN = { UserPromptSubmit: 'prompt', PreToolUse: 'tool', PostToolUse: 'tool-end', Stop: 'stop' } as const;
const OPENCODE = '($OPENCODE_CONFIG_DIR|$XDG_CONFIG_HOME/opencode)';

export const AGENTS: readonly AgentProfile[] = [
  {
    name: 'claude',
    commands: ['claude', 'claude-code', '@anthropic-ai/claude-code'],
    resume: ['--continue'],
    // --continue passes over a conversation that was held without a terminal.
    resumeSession: ['--resume'],
    provider: 'anthropic',
    hooks: { file: `${CLAUDE}/settings.json`, events: { ...TURN, PostToolUseFailure: 'tool-failed' } },
    state: [CLAUDE],
    settings: [
      ...within(CLAUDE, 'settings.json keybindings.json CLAUDE.md'),
      {
        file: CLAUDE_JSON,
        keys: [
          'mcpServers',
          'customApiKeyResponses',
          'editorMode',
          'autoUpdates',
          'projects',
          'userID',
          'lastOnboardingVersion',
          'theme',
        ],
        projectsIn: 'projects',
      },
    ],
    placeholders: [
      ...['.claude', '.claude/.cc-writes'],
      ...within('.git', 'NOTES_MERGE_WORKTREE config.worktree glab-cli remotes worktrees lfs lfs/tmp'),
      ...within('.git/objects/info', 'alternates commit-graphs'),
      ...within('.git', 'info lfs lfs/tmp objects/info objects/info/commit-graphs').map(
        (path) => `${path}/.claude-sandbox-noreplace`,
      ),
    ],
    extensions: within(CLAUDE, 'agents commands hooks output-styles plugins rules skills local'),
    logins: [
      ...within(CLAUDE, '.credentials.json'),
      {
        file: CLAUDE_JSON,
        keys: ['oauthAccount', 'primaryApiKey', 'hasCompletedOnboarding'],
      },
    ],
  },
  {
    name: 'codex',
    commands: ['codex', '@openai/codex'],
    resume: ['resume', '--last', '--include-non-interactive'],
    provider: 'openai',
    hooks: { file: `${CODEX}/config.toml`, style: 'codex', events: TURN },
    baseUrls: {
      file: `${CODEX}/config.toml`,
      urls: [{ provider: 'openai', at: ['openai_base_url'] }],
      unlessLoginHas: 'tokens',
    },
    state: [CODEX],
    settings: [
      { file: `${CODEX}/config.toml`, projectsIn: 'projects' },
      ...within(CODEX, '*.config.toml hooks.json AGENTS.md .env'),
    ],
    extensions: [...within(CODEX, 'packages plugins prompts rules skills'), '~/.agents/skills'],
    logins: within(CODEX, 'auth.json'),
  },
  {
    name: 'gemini',
    commands: ['gemini', '@google/gemini-cli'],
    resume: ['--resume', 'latest'],
    provider: 'google',
    hooks: {
      file: `${GEMINI}/settings.json`,
      events: { BeforeAgent: 'prompt', BeforeTool: 'tool', AfterTool: 'tool-end', AfterAgent: 'stop' },
    },
    state: [GEMINI],
    settings: [
      ...within(GEMINI, 'settings.json GEMINI.md .env'),
      { file: `${GEMINI}/trustedFolders.json`, projectsIn: '' },
    ],
    extensions: within(GEMINI, 'agents commands extensions policies skills'),
    logins: within(GEMINI, 'oauth_creds.json google_accounts.json'),
  },
  {
    name: 'opencode',
    commands: ['opencode', 'opencode-ai'],
    resume: ['--continue'],
    files: {
      [`${OPENCODE}/plugins/sluice.js`]: OPENCODE_PLUGIN,
      // With any plugin, it first waits for a download. Offline, npm's retries would make that over a minute.
      [`${OPENCODE}/.npmrc`]: 'fetch-retries=0\n',
    },
    baseUrls: {
      file: `${OPENCODE}/opencode.json`,
      urls: Object.entries({ anthropic: '/v1', openai: '', google: '/v1beta' }).map(([provider, ending]) => ({
        provider,
        at: ['provider', provider, 'options', 'baseURL'],
        ending,
      })),
    },
    state: [OPENCODE, '$XDG_DATA_HOME/opencode', '$XDG_STATE_HOME/opencode'],
    settings: [
      '$OPENCODE_CONFIG',
      ...within(OPENCODE, 'opencode.json opencode.jsonc tui.json AGENTS.md package.json package-lock.json'),
    ],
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
    resume: ['--continue'],
    state: ['($COPILOT_HOME|~/.copilot)'],
    settings: within('($COPILOT_HOME|~/.copilot)', 'config.json mcp-config.json'),
    variables: ['COPILOT_GITHUB_TOKEN'],
  },
];

/** These start the program that they are given. */
const RUNNERS = ['npx', 'bunx', 'pnpx', 'env'];

export const fileOf = (part: Part): Place => (typeof part === 'string' ? part : part.file);
export const keysOf = (part: Part): readonly string[] | undefined => (typeof part === 'string' ? undefined : part.keys);

/** A command line as far as its program. */
export function launcherOf(command: readonly string[]): string[] {
  const program = command.findIndex((word) => !RUNNERS.includes(basename(word)) && !/^-|^\w+=/.test(word));
  return command.slice(0, program + 1).filter((word) => !/^\w+=/.test(word));
}

/** The agents that a command line starts, or that `named` names. */
export function agentsOf(
  profiles: readonly AgentProfile[],
  command: readonly string[],
  named: string | undefined,
): AgentProfile[] {
  const word = launcherOf(command).at(-1) ?? '';
  const program = (word.startsWith('@') ? word : basename(word)).replace(/(?<=.)@[^@]*$/, '');
  const names = ({ name, commands }: AgentProfile): boolean => [name, ...commands].includes(named?.toLowerCase() ?? '');
  return profiles.filter((profile) => profile.commands.includes(program) || names(profile));
}
