import {
  keepPreviousData,
  QueryClient,
  type UseMutationResult,
  type UseQueryResult,
  useMutation,
  useQuery,
} from '@tanstack/react-query';
import { createContext, useCallback, useContext, useRef } from 'react';
import type { Calls, Input, Listing, Output, Waiting } from '../src/server/ui/protocol.js';
import { Disconnected, heartbeat, post, Refused, Unanswered } from './connection.js';

export { Refused };

export const queries = new QueryClient({
  defaultOptions: {
    // The server is on this machine, so being offline means nothing.
    queries: { retry: false, networkMode: 'always', gcTime: 0 },
    mutations: { networkMode: 'always' },
  },
});

/** The file of the workspace in view. */
export const WorkspaceFile = createContext('');

/** Whether the server is out of reach. The top of the page then says so, and the views need not. */
export const IsDisconnected = createContext(false);

export function call<Name extends keyof Calls>(
  workspace: string,
  name: Name,
  input: Input<Name>,
): Promise<Output<Name>> {
  return post(name, { ...input, workspace });
}

export function useListing(): UseQueryResult<Listing> {
  return useQuery({
    queryKey: ['workspaces'],
    queryFn: () => heartbeat<Listing>('workspaces'),
    refetchInterval: 3000,
    refetchIntervalInBackground: true,
  });
}

export function useWaiting(): Waiting {
  const { data, error } = useQuery({
    queryKey: ['waiting'],
    queryFn: () => post<Waiting>('waiting', {}),
    refetchInterval: 2000,
    // A waiting approval shows in the title of a tab that is out of sight.
    refetchIntervalInBackground: true,
  });
  return data && !error ? data : {};
}

interface Reading {
  readonly everyMs?: number;
  /** Reads again when this differs. */
  readonly version?: string;
}

/** The last answer stays until the next has come. */
export function useRead<Name extends keyof Calls>(
  name: Name,
  input: Input<Name>,
  { everyMs, version }: Reading,
): UseQueryResult<Output<Name>> {
  const workspace = useContext(WorkspaceFile);
  const isDisconnected = useContext(IsDisconnected);
  const read = useQuery<Output<Name>>({
    queryKey: [workspace, name, input, version],
    queryFn: () => call(workspace, name, input),
    refetchInterval: everyMs ?? false,
    placeholderData: keepPreviousData as never,
  });
  const isExplained = isDisconnected && read.error instanceof Disconnected;
  return isExplained ? ({ ...read, error: null } as typeof read) : read;
}

type Action<Name extends keyof Calls> = UseMutationResult<Output<Name>, Error, Input<Name>>;

// A quick action is over before the second click of a double click comes.
let isRepeatedClick = false;
addEventListener(
  'click',
  ({ detail }) => {
    isRepeatedClick = detail > 1;
    setTimeout(() => {
      isRepeatedClick = false;
    });
  },
  { capture: true },
);

/** Unlike a failed read, a failed action always gets a message of its own. */
function explainOutcome(error: unknown): never {
  if (!(error instanceof Disconnected)) throw error;
  const outcome =
    error instanceof Unanswered ? 'This may still have been done. Check before you try again.' : 'Nothing was done.';
  throw new Refused({ message: error.message, cures: [outcome, ...error.cures] });
}

/** `mutate` does nothing while a call is pending, or for the second click of a double click. */
export function useAction<Name extends keyof Calls>(name: Name): Action<Name> {
  const workspace = useContext(WorkspaceFile);
  // `isPending` changes only with the next render, which a second click can beat.
  const stage = useRef<'unused' | 'pending' | 'used'>('unused');
  const action: Action<Name> = useMutation({
    mutationFn: (input) =>
      call(workspace, name, input)
        .catch(explainOutcome)
        .finally(() => {
          stage.current = 'used';
        }),
    onSuccess: () => void (name === 'preview' || queries.invalidateQueries()),
  });
  const start = action.mutate;
  const mutate = useCallback<typeof start>(
    (...call) => {
      if (stage.current === 'pending' || (stage.current === 'used' && isRepeatedClick)) return;
      stage.current = 'pending';
      start(...call);
    },
    [start],
  );
  return { ...action, mutate };
}
