import { useContext, useEffect, useState } from 'react';
import type { Input, Preview } from '../../src/server/ui/protocol.js';
import { call, WorkspaceFile } from '../api.js';

const TYPING_MS = 300;

interface Answer {
  readonly preview?: Preview;
  readonly error?: Error;
}

/**
 * Asks once for each `request` object, and has no answer until that one's has come.
 * A preview that refreshed itself would consent to changes that nobody saw.
 */
export function usePreview(request: Input<'preview'>): Answer {
  const workspace = useContext(WorkspaceFile);
  const [answer, setAnswer] = useState<Answer & { request: object }>();
  useEffect(() => {
    if (request.branch === '') return;
    let isWanted = true;
    const ask = (): Promise<unknown> =>
      call(workspace, 'preview', request).then(
        (preview) => isWanted && setAnswer({ request, preview }),
        (error: Error) => isWanted && setAnswer({ request, error }),
      );
    const timer = setTimeout(ask, request.branch === undefined ? 0 : TYPING_MS);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [workspace, request]);
  return answer?.request === request ? answer : {};
}
