/** Directories of the home directory that tools expect to write. What a command writes there is thrown away. */
export const LAYERED_DIRECTORIES: readonly string[] = [
  '.amp',
  '.bun',
  '.cache',
  '.cargo',
  '.claude',
  '.codex',
  '.config',
  '.copilot',
  '.gemini',
  '.gradle',
  '.local',
  '.m2',
  '.npm',
  '.yarn',
  'go',
];

/** Logins and prompt histories, which outlive a run. None of them may be able to name a program for the host to run. */
export const KEPT_FILES: Readonly<Record<string, readonly string[]>> = {
  '.claude': ['.credentials.json', 'history.jsonl'],
  '.codex': ['auth.json', 'history.jsonl'],
  '.gemini': ['oauth_creds.json', 'google_accounts.json'],
  '.local': ['share/amp/secrets.json', 'share/amp/history.jsonl'],
};

/** This file also lists programs to start and directories to trust, so only some of its keys outlive a run. */
export const CLAUDE_SETTINGS = {
  name: '.claude.json',
  keptKeys: ['oauthAccount', 'primaryApiKey', 'userID', 'hasCompletedOnboarding', 'lastOnboardingVersion', 'theme'],
} as const;
