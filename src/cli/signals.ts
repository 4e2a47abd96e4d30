/**
 * Aborts when a signal asks this process to end, and leaves the ending to the caller. The same signal again kills
 * the process, unless `mustFinish` is set.
 */
export function interruption({ mustFinish = false } = {}): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process[mustFinish ? 'on' : 'once'](name, () => controller.abort());
  return controller.signal;
}
