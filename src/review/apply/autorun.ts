// The files from which a program on the host takes commands to run, without being asked to each time.
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import jsonc, { type ParseError } from 'jsonc-parser';
import picomatch from 'picomatch';
import { decodeName } from '../../base/names.js';
import { isDirectory, isSymlink } from '../../fs/mode.js';
import { resolveWritten } from '../../platform/written-path.js';
import { PROJECT_SETTINGS } from '../../workspace/catalog/project-root.js';
import { type Difference, readSmall, type Version } from '../diff/change.js';
import { fold } from '../git/layout.js';
import { readHostFile, type WatchedPaths } from '../git/watched.js';

const READ_LIMIT = 2 ** 20;
const SANDBOX_SETTINGS = "Sluice's settings, which say what later runs may reach";

interface Autorun {
  /** Below any directory, in lower case. */
  readonly files: readonly string[];
  readonly reason: string;
  /** The part of a file's text that can run something. Without this, every change counts. */
  readonly riskyPart?: (text: string) => unknown;
}

type Json = Record<string, unknown>;

/** A JSON file's settings, without those that `isHarmless` knows. Text that is no JSON object counts whole. */
const settingsBut =
  (isHarmless: (key: string, value: unknown) => boolean) =>
  (text: string): unknown => {
    const errors: ParseError[] = [];
    const parsed: unknown = jsonc.parse(text, errors, { allowTrailingComma: true });
    if (errors.length > 0 || typeof parsed !== 'object' || parsed === null) return text;
    const risky = Object.entries(parsed).filter(([key, value]) => !isHarmless(key, value));
    return risky.length > 0 ? risky : undefined;
  };

const AGENT_PREFERENCE =
  /^(\$schema|model|theme|language|outputStyle|attribution|includeCoAuthoredBy|cleanupPeriodDays|ui)$/;
const agentSettings = settingsBut((key) => AGENT_PREFERENCE.test(key));

/** Extensions take the programs that they start from settings of any name, so only the editor's own are known. */
const EDITOR_PREFERENCE = /^(editor|files|search|explorer|workbench|diffEditor|cSpell)\./;
const isEditorPreference = (key: string, value: unknown): boolean =>
  EDITOR_PREFERENCE.test(key) ||
  (/^\[.+\]$/.test(key) && Object.entries((value ?? {}) as Json).every((entry) => isEditorPreference(...entry)));

/** A task runs by itself if it says so, and so does every task that such a one depends on. JSON can escape any letter. */
const automaticTasks = (text: string): unknown => (/runOn|\\u00/i.test(text) ? text : undefined);
const frontMatterHooks = (text: string): unknown => {
  const frontMatter = /^\s*---(.*?)^---/ms.exec(text)?.[1] ?? '';
  return /hooks|mcpServers|\\/.test(frontMatter) ? frontMatter : undefined;
};

const AUTORUNS: readonly Autorun[] = [
  {
    files: [
      '.claude/settings.json',
      '.claude/settings.local.json',
      '.gemini/settings.json',
      'opencode.json',
      'opencode.jsonc',
    ],
    reason: "a coding agent's settings, which can name hooks, helpers and MCP servers",
    riskyPart: agentSettings,
  },
  {
    files: [
      '.codex/config.toml',
      '.codex/.env',
      '.codex/rules/**',
      '.gemini/.env',
      '.opencode/package.json',
      '.aider.conf.yml',
    ],
    reason: "a coding agent's settings, which can name programs to run",
  },
  {
    files: [
      ...['.claude', '.codex', '.gemini', '.cursor', '.windsurf', '.kiro', '.github', '.clinerules'].flatMap((tool) => [
        `${tool}/hooks.json`,
        `${tool}/hooks/**`,
      ]),
      ...['plugin', 'plugins', 'tool', 'tools'].map((kind) => `.opencode/${kind}/**`),
      '.gemini/extensions/**',
    ],
    reason: "a coding agent's hook or plugin",
  },
  {
    files: ['.claude/agents/**', '.claude/commands/**', '.claude/skills/**/skill.md'],
    reason: "a coding agent's definition that has hooks or MCP servers",
    riskyPart: frontMatterHooks,
  },
  {
    files: [
      '.mcp.json',
      ...['.cursor', '.vscode', '.roo', '.kiro/settings', '.github'].map((tool) => `${tool}/mcp.json`),
    ],
    reason: 'MCP servers, which a coding agent starts',
  },
  {
    files: ['.vscode/tasks.json'],
    reason: 'tasks that an editor runs on opening the folder',
    riskyPart: automaticTasks,
  },
  {
    files: ['.vscode/settings.json'],
    reason: "an editor's settings, which can name programs to run",
    riskyPart: settingsBut(isEditorPreference),
  },
  {
    files: [
      '*.code-workspace',
      '.zed/settings.json',
      '.idea/startup.xml',
      '.idea/watchertasks.xml',
      '.idea/workspace.xml',
    ],
    reason: "an editor's settings, which can name programs to run",
  },
  { files: ['.exrc', '.nvimrc', '.nvim.lua', '.lazy.lua', '.dir-locals.el'], reason: 'code that an editor runs' },
  {
    files: ['.devcontainer.json', '.devcontainer/**/devcontainer.json'],
    reason: 'a command that an editor runs on the host',
    riskyPart: settingsBut((key) => key !== 'initializeCommand'),
  },
  { files: ['.envrc', '.envrc.local'], reason: 'a script that direnv runs in your shell' },
  {
    files: ['mise.toml', '.mise.toml', 'mise.local.toml', '.mise.local.toml', '.mise/config.toml', '.config/mise.toml'],
    reason: 'hooks or variables that mise runs in your shell',
    riskyPart: (text) => (/hooks|env|exec|plugins|path:|\\/.test(text) ? text : undefined),
  },
  {
    files: ['.pre-commit-config.yaml', '{.,}lefthook{,-local}.{yml,yaml,toml,json}'],
    reason: 'the commands of git hooks',
  },
  { files: [PROJECT_SETTINGS, '.config/sluice/config.json'], reason: SANDBOX_SETTINGS },
];

let matchers: picomatch.Matcher[] | undefined;
/** Compiled at first use, since every command loads this file and few need them. */
function allMatchers(): picomatch.Matcher[] {
  matchers ??= AUTORUNS.map(({ files }) =>
    picomatch(
      files.map((file) => `**/${file}`),
      { dot: true },
    ),
  );
  return matchers;
}

/** A link in place of one of these would lead a program to a file of any other name. */
const DIRECTORIES = new Set(
  AUTORUNS.flatMap(({ files }) => files.flatMap((file) => /^([^/]+)\//.exec(file)?.[1] ?? [])),
);
/** Spares nearly every path the globs. */
const MAY_MATCH = /\/\.[^/]|opencode\.json|\.code-workspace$|mise\.|lefthook|sluice\.json$/;

const foldPath = (path: string): string => fold(path).replaceAll('\n', '?');
/** Nobody opens a dependency as a project. */
const mayMatch = (folded: string): boolean => MAY_MATCH.test(folded) && !folded.includes('/node_modules/');
const findAutorun = (folded: string): Autorun | undefined =>
  mayMatch(folded) ? AUTORUNS[allMatchers().findIndex((matches) => matches(folded.slice(1)))] : undefined;

/** Why a written file or link needs trust, if it does. */
export async function judgeAutorun({ path, before, after }: Difference): Promise<string | undefined> {
  const folded = foldPath(path);
  if (!mayMatch(folded)) return undefined;
  if (
    isSymlink(after) &&
    folded.split('/').some((name) => DIRECTORIES.has(name) && name !== '.github' && name !== '.config')
  )
    return "a link among a tool's settings";
  const autorun = findAutorun(folded);
  if (!autorun?.riskyPart) return autorun?.reason;
  const { riskyPart, reason } = autorun;
  const read = async (version: Version | undefined): Promise<string | undefined> => {
    const bytes = await readSmall(version, READ_LIMIT);
    return bytes && decodeName(bytes).replace(/^\ufeff/, '');
  };
  const [old, text] = [await read(before), await read(after)];
  if (text === undefined) return reason;
  const risky = text.trim() === '' ? undefined : riskyPart(text);
  return risky === undefined || (old !== undefined && isDeepStrictEqual(risky, riskyPart(old))) ? undefined : reason;
}

/** Why a removal needs trust, if it does. Without its settings, a strict sandbox falls back to the defaults. */
export function judgeRemoval({ path, before }: Difference): string | undefined {
  return before && !isDirectory(before) && findAutorun(foldPath(path))?.reason === SANDBOX_SETTINGS
    ? SANDBOX_SETTINGS
    : undefined;
}

/** A policy file that the project's settings name is a part of those settings. */
export async function watchNamedPolicy(watched: WatchedPaths, root: string): Promise<void> {
  const bytes = await readHostFile(join(root, PROJECT_SETTINGS));
  const policy = bytes && (jsonc.parse(new TextDecoder().decode(bytes)) as Json | null | undefined)?.policy;
  if (typeof policy === 'string')
    watched.addFile(resolveWritten(policy, root), `the policy that ${PROJECT_SETTINGS} names`);
}

/** Where the project's own such files are links already, what they lead to counts in their place. */
export function watchAutoruns(watched: WatchedPaths, root: string): void {
  for (const { files, reason } of AUTORUNS) {
    for (const file of files.map((each) => each.replace(/\/\*\*$/, '')))
      if (!/[*{]/.test(file)) watched.addLinked(join(root, file), reason);
  }
}
