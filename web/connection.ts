import type { Failure } from '../src/server/ui/protocol.js';

/** How long the server may take over the heartbeat. Other calls take as long as their work does. */
const PATIENCE_MS = 10_000;

export class Refused extends Error {
  readonly code: string | undefined;
  readonly cures: readonly string[];

  constructor({ code, message, cures }: Failure) {
    super(message);
    this.code = code;
    this.cures = cures;
  }
}

/** The server is stopped or suspended, or is not the one that gave this tab its token. */
export class Disconnected extends Refused {}

/** The request was sent, so the server may have acted on it. */
export class Unanswered extends Disconnected {}

const RESTART = `Start it again, and open the new link that it prints: sluice ui --port ${location.port}`;
const STOPPED = { message: 'Sluice does not answer. It seems to have stopped.', cures: [RESTART] };
const SILENT = {
  message: 'Sluice does not answer. It is suspended, or very busy.',
  cures: ['If you pressed Ctrl-Z in its terminal, type fg there. This page then goes on by itself.'],
};
const NO_TOKEN = {
  message: 'This tab has no valid token.',
  cures: ['Each start of sluice ui prints a new link. Open the latest one in this tab.'],
};

/** Stays aborted while the heartbeat times out, so that no action queues up for a suspended server. */
let calls = new AbortController();

/** Moves the token from the address to this tab's storage. A cookie would also go to every other port. */
export function takeToken(): boolean {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return false;
  sessionStorage.setItem('token', token);
  history.replaceState(null, '', `/${location.search}`);
  return true;
}

export async function post<T>(name: string, body: object, signal = calls.signal): Promise<T> {
  if (signal.aborted) throw new Disconnected(SILENT);
  const unanswered = (): never => {
    throw new Unanswered(signal.aborted ? SILENT : STOPPED);
  };
  const response = await fetch(`/api/${name}`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${sessionStorage.getItem('token')}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
    signal,
  }).catch(unanswered);
  const text = await response.text().catch(unanswered);
  if (response.ok) return JSON.parse(text);
  if (response.status === 401) throw new Disconnected(NO_TOKEN);
  const isExplained = response.headers.get('Content-Type')?.includes('json');
  throw new Refused(isExplained ? JSON.parse(text) : { message: text, cures: [] });
}

/** Posts a call that is always quick. If it times out, so does every call that is under way. */
export async function heartbeat<T>(name: string): Promise<T> {
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  try {
    return await post<T>(name, {}, timeout);
  } finally {
    if (timeout.aborted) calls.abort();
    else if (calls.signal.aborted) calls = new AbortController();
  }
}
