// AgentFS's options that Sluice doesn't have. Each says what to use instead.

const INSTEAD: readonly [option: RegExp, cure: string][] = [
  [/^--experimental-sandbox$/, 'Leave it out: sluice run always uses its sandbox.'],
  [/^--strace$/, 'See what a run did to files with sluice log, or run: sluice run -- strace -f COMMAND'],
  [/^--sync-partial-/, 'Leave it out: a workspace is always whole on this machine.'],
];

/** What to say in place of Commander's complaint, if that is about one of these. */
export function explainUnsupported(complaint: string): string | undefined {
  const option = /^unknown option '(--[\w-]+)/.exec(complaint)?.[1] ?? '';
  const cure = INSTEAD.find(([pattern]) => pattern.test(option))?.[1];
  return cure && `${option} is not available in Sluice.\n${cure}`;
}
