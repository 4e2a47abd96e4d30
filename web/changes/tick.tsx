import type { ReactNode } from 'react';
import { printableName } from '../words.js';
import type { Selection } from './selection.js';

interface TickProps {
  readonly selection: Selection;
  readonly path: string;
  readonly tabIndex?: number;
  onToggle(): void;
}

/** The label makes a target that is larger than the box. */
export function Tick({ selection, path, tabIndex, onToggle }: TickProps): ReactNode {
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: it only keeps the click from its row
    <label className="tick" onClick={(event) => event.stopPropagation()}>
      <input
        type="checkbox"
        aria-label={`Select ${path === '/' ? 'all' : printableName(path)}`}
        tabIndex={tabIndex}
        checked={selection.has(path)}
        ref={(box) => {
          if (box) box.indeterminate = selection.isMixed(path);
        }}
        onChange={onToggle}
      />
    </label>
  );
}
