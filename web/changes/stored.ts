import { useContext, useEffect, useState } from 'react';
import { WorkspaceFile } from '../api.js';

/** State that the tab keeps for each workspace, through a reload and a look at another one. */
export function useStored<T>(name: string, initial: T): [T, (change: (value: T) => T) => void] {
  const key = `${name} ${useContext(WorkspaceFile)}`;
  const [value, setValue] = useState<T>(() => JSON.parse(sessionStorage.getItem(key) ?? 'null') ?? initial);
  useEffect(() => {
    try {
      sessionStorage.setItem(key, JSON.stringify(value));
    } catch {
      // The storage is full. An older value must not come back in this one's place.
      sessionStorage.removeItem(key);
    }
  }, [key, value]);
  return [value, setValue];
}
