/** A maker of models, and the names under which its clients look for their settings. */
export interface Provider {
  readonly name: string;
  readonly keyVariables: readonly string[];
  /** The usual one first. */
  readonly baseVariables?: readonly string[];
  readonly defaultBase?: string;
  /** How its keys begin, which some clients check. */
  readonly keyPrefix?: string;
}

export const PROVIDERS: readonly Provider[] = [
  {
    name: 'anthropic',
    keyVariables: ['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN', 'CLAUDE_CODE_OAUTH_TOKEN'],
    baseVariables: ['ANTHROPIC_BASE_URL', 'ANTHROPIC_API_BASE', 'ANTHROPIC_API_URL'],
    defaultBase: 'https://api.anthropic.com',
    keyPrefix: 'sk-ant-',
  },
  {
    name: 'openai',
    keyVariables: ['OPENAI_API_KEY', 'CODEX_API_KEY'],
    baseVariables: ['OPENAI_BASE_URL', 'OPENAI_API_BASE'],
    defaultBase: 'https://api.openai.com/v1',
    keyPrefix: 'sk-',
  },
  {
    name: 'google',
    keyVariables: ['GEMINI_API_KEY', 'GOOGLE_API_KEY', 'GOOGLE_GENERATIVE_AI_API_KEY'],
    baseVariables: ['GOOGLE_GEMINI_BASE_URL', 'GEMINI_API_BASE'],
    defaultBase: 'https://generativelanguage.googleapis.com',
  },
];

export const providerNamed = (name: string | undefined): Provider | undefined =>
  PROVIDERS.find((provider) => provider.name === name);

export const providerOfKey = (variable: string): Provider | undefined =>
  PROVIDERS.find(({ keyVariables }) => keyVariables.includes(variable));
