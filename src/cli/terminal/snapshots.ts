import type { Snapshot } from '../../workspace/snapshot.js';

/** `3`, or `3 (before-upgrade)`. */
export function titleOf({ id, name }: Snapshot): string {
  return name === undefined ? String(id) : `${id} (${name})`;
}

/** What an automatic snapshot was taken before, such as `run npm test`. Not yet escaped. */
export function occasionOf({ kind, name, label }: Snapshot): string {
  if (kind === 'prompt') return `${name}: ${label?.replace(/\s+/g, ' ')}`;
  return kind === 'run' || kind === 'call' ? `${kind} ${label}` : (label ?? kind);
}
