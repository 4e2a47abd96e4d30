import { type ReactNode, useContext, useEffect, useId, useRef, useState } from 'react';
import type { Some } from '../src/server/ui/protocol.js';
import { IsDisconnected } from './api.js';
import { Disconnected, Refused } from './connection.js';
import { printable } from './words.js';

export function Problem({ error }: { error: Error | null }): ReactNode {
  const isDisconnected = useContext(IsDisconnected);
  if (!error || (isDisconnected && error instanceof Disconnected)) return null;
  return (
    <div className="notice bad" role="alert">
      <strong>{printable(error.message)}</strong>
      {error instanceof Refused && error.cures.map((cure) => <div key={cure}>{printable(cure)}</div>)}
    </div>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty">{children}</p>;
}

export function SomeOf<T>({ list, children }: { list: Some<T>; children: (item: T) => ReactNode }): ReactNode {
  const rest = list.total - list.first.length;
  return (
    <ul className="some">
      {list.first.map((item) => (
        <li key={JSON.stringify(item)}>{children(item)}</li>
      ))}
      {rest > 0 && <li className="faint">and {rest.toLocaleString('en')} more</li>}
    </ul>
  );
}

interface DialogProps {
  readonly title: string;
  /** The button that goes ahead. */
  readonly action: ReactNode;
  /** It is too late to cancel. */
  readonly isBusy: boolean;
  readonly children: ReactNode;
  onClose(): void;
}

/** What a dialog did may have removed or disabled the button that opened it. The view's tab is always there. */
function returnFocus(opener: Element | null): void {
  for (const target of [opener, document.querySelector('.tabs [aria-current=true]')])
    if (document.activeElement === document.body && target instanceof HTMLElement) target.focus();
}

/** Asks first. The focus starts on Cancel, and goes back afterwards. */
export function Dialog({ title, action, isBusy, children, onClose }: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [opener] = useState(document.activeElement);
  useEffect(() => {
    dialog.current?.showModal();
    return () => returnFocus(opener);
  }, [opener]);
  useEffect(() => {
    if (!isBusy) return;
    // A browser lets a page refuse `cancel` only once in a row, but the key every time.
    const ignoreEscape = (event: KeyboardEvent): void => void (event.key === 'Escape' && event.preventDefault());
    const element = dialog.current;
    addEventListener('keydown', ignoreEscape, { capture: true });
    return () => {
      removeEventListener('keydown', ignoreEscape, { capture: true });
      // The button that was pressed lost the focus when it was disabled.
      if (!element?.contains(document.activeElement)) element?.focus();
    };
  }, [isBusy]);
  return (
    <dialog
      ref={dialog}
      aria-labelledby={heading}
      tabIndex={-1}
      onClose={() => (isBusy ? dialog.current?.showModal() : onClose())}
      onCancel={(event) => isBusy && event.preventDefault()}
    >
      <h2 id={heading}>{title}</h2>
      <div className="dialog-body">{children}</div>
      <footer>
        <button type="button" disabled={isBusy} onClick={() => dialog.current?.close()}>
          Cancel
        </button>
        {action}
      </footer>
    </dialog>
  );
}
