/** The shells that have Tab completion. */
export const SHELLS = ['bash', 'zsh', 'fish'] as const;
