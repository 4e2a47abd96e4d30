import type { KeyboardEvent, PointerEvent, ReactNode } from 'react';

const [MIN_PIXELS, MAX_PIXELS, STEP_PIXELS] = [240, 900, 40];

/** The edge of the pane before it, which a pointer drags and the arrow keys move. */
export function Splitter({ width, onResize }: { width: number; onResize(width: number): void }): ReactNode {
  const resize = (pixels: number): void => onResize(Math.round(Math.max(MIN_PIXELS, Math.min(MAX_PIXELS, pixels))));
  const drag = ({ currentTarget, pointerId, clientX }: PointerEvent): void => {
    const pane = currentTarget.previousElementSibling;
    if (pane && currentTarget.hasPointerCapture(pointerId)) resize(clientX - pane.getBoundingClientRect().left);
  };
  const step = ({ key }: KeyboardEvent): void => {
    const pixels = { ArrowLeft: -STEP_PIXELS, ArrowRight: STEP_PIXELS }[key];
    if (pixels) resize(width + pixels);
  };
  return (
    <hr
      className="splitter"
      aria-label="Width of the tree"
      aria-orientation="vertical"
      aria-valuemin={MIN_PIXELS}
      aria-valuemax={MAX_PIXELS}
      aria-valuenow={width}
      tabIndex={0}
      onPointerDown={({ currentTarget, pointerId }) => currentTarget.setPointerCapture(pointerId)}
      onPointerMove={drag}
      onKeyDown={step}
    />
  );
}
