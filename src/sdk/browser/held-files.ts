import { sleep } from '../../base/clock.js';

const PATIENCE_MS = 10_000;
const RETRY_MS = 20;

export const hasName = (error: unknown, name: string): boolean => (error as Error | undefined)?.name === name;

export const isHeld = (error: unknown): boolean => hasName(error, 'NoModificationAllowedError');

/** A tab that has gone gives up its lock at once, and its worker gives up the files a moment later. */
export async function whenReleased<T>(attempt: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(RETRY_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isHeld(error) || Date.now() > deadline) throw error;
    }
  }
}
