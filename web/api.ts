import {
  keepPreviousData,
  QueryClient,
  type UseMutationResult,
  type UseQueryResult,
  useMutation,
  useQuery,
} from '@tanstack/react-query';
import { createContext, useCallback, useContext, useRef } from 'react';
import type { Calls, Failure, Input, Listing, Output } from '../src/server/ui/protocol.js';

export const queries = new QueryClient({
  defaultOptions: {
    // The server is on this machine, so being offline means nothing.
    queries: { retry: false, networkMode: 'always', gcTime: 0 },
    mutations: { networkMode: 'always' },
  },
});

/** The file of the workspace in view. */
export const WorkspaceFile = createContext('');

export class Refused extends Error {
  readonly cures: readonly string[];

  constructor({ message, cures }: Failure) {
    super(message);
    this.cures = cures;
  }
}

/** Moves the token from the address to this tab's storage. A cookie would also go to every other port. */
export function takeToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return false;
  sessionStorage.clear();
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', '/');
  return true;
}

async function post<T>(name: string, body: object): Promise<T> {
  const response = await fetch(`/api/${name}`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${sessionStorage.getItem('token')}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Refused({ message: 'Sluice does not answer.', cures: ['Start it again: sluice ui'] });
  });
  if (response.ok) return response.json();
  if (response.status === 401)
    throw new Refused({ message: 'This tab has no valid token.', cures: ['Open the link that sluice ui printed.'] });
  const isExplained = response.headers.get('Content-Type')?.includes('json');
  throw new Refused(isExplained ? await response.json() : { message: await response.text(), cures: [] });
}

export function call<Name extends keyof Calls>(
  workspace: string,
  name: Name,
  input: Input<Name>,
): Promise<Output<Name>> {
  return post(name, { ...input, workspace });
}

export function useListing(): UseQueryResult<Listing> {
  return useQuery({ queryKey: ['workspaces'], queryFn: () => post<Listing>('workspaces', {}), refetchInterval: 5000 });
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
  return useQuery<Output<Name>>({
    queryKey: [workspace, name, input, version],
    queryFn: () => call(workspace, name, input),
    refetchInterval: everyMs ?? false,
    // A waiting approval shows in the title of a tab that is out of sight.
    refetchIntervalInBackground: name === 'overview',
    placeholderData: keepPreviousData as never,
  });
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

/** `mutate` does nothing while a call is pending, or for the second click of a double click. */
export function useAction<Name extends keyof Calls>(name: Name): Action<Name> {
  const workspace = useContext(WorkspaceFile);
  // `isPending` changes only with the next render, which a second click can beat.
  const stage = useRef<'unused' | 'pending' | 'used'>('unused');
  const action: Action<Name> = useMutation({
    mutationFn: (input) =>
      call(workspace, name, input).finally(() => {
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
