import { useMemo, useSyncExternalStore } from 'react';

/** Where the person is. It is in the address, so that Back and a reload keep it. */
export interface Place {
  /** The workspace's file. */
  readonly workspace?: string | undefined;
  readonly view?: string | undefined;
  /** The change that is shown. */
  readonly file?: string | undefined;
  /** The views' filters. */
  readonly [filter: string]: string | undefined;
}

const MOVED = 'popstate';

// A URL can't carry bytes that aren't UTF-8. JSON's escapes can.
const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

function unescaped(text: string): string {
  try {
    return JSON.parse(`"${text}"`);
  } catch {
    return text;
  }
}

const placeIn = (query: string): Place =>
  Object.fromEntries([...new URLSearchParams(query)].map(([name, value]) => [name, unescaped(value)]));

function subscribe(listener: () => void): () => void {
  addEventListener(MOVED, listener);
  return () => removeEventListener(MOVED, listener);
}

export function usePlace(): Place {
  const query = useSyncExternalStore(subscribe, () => location.search);
  return useMemo(() => placeIn(query), [query]);
}

/** Another workspace starts afresh; otherwise what is not named stays. `replace` leaves no step for Back. */
export function go(change: Place, how: 'push' | 'replace' = 'push'): void {
  const here = placeIn(location.search);
  const isElsewhere = here.workspace !== undefined && (change.workspace ?? here.workspace) !== here.workspace;
  const fields = Object.entries({ ...(isElsewhere ? {} : here), ...change });
  const query = `?${new URLSearchParams(fields.flatMap(([name, value]) => (value ? [[name, escaped(value)]] : [])))}`;
  if (query === location.search) return;
  history[how === 'push' ? 'pushState' : 'replaceState'](null, '', query);
  dispatchEvent(new Event(MOVED));
}

export const rememberPlace = (): void => sessionStorage.setItem('place', location.search);

/** The link of a restarted server names no place, so the tab goes back to where it was. */
export function resumePlace(): void {
  if (location.search === '') history.replaceState(null, '', `/${sessionStorage.getItem('place') ?? ''}`);
}
