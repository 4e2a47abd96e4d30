import { useState } from 'react';
import type { Calls, Input, Output } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';

interface Followed<Data> {
  readonly data: Data | undefined;
  readonly error: Error | null;
}

/**
 * Like `useRead`, for a file that a run keeps writing: one read ends before the next starts, however fast `version`
 * changes, and a read that fails leaves the last answer in place, and with it the scroll position.
 */
export function useFollowing<Name extends keyof Calls>(
  name: Name,
  input: Input<Name>,
  { version, everyMs }: { version: string; everyMs?: number },
): Followed<Output<Name>> {
  const [asked, setAsked] = useState(version);
  const { data, error, isFetching } = useRead(name, input, { version: asked, everyMs });
  const [last, setLast] = useState(data);
  if (data !== undefined && data !== last) setLast(data);
  if (!isFetching && asked !== version) setAsked(version);
  return { data: data ?? last, error };
}
