/**
 * Aborts when a signal asks this process to end, which it then has to do by itself. The same signal again kills
 * it, unless it `mustFinish`.
 */
export function interruption({ mustFinish = false } = {}): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process[mustFinish ? 'on' : 'once'](name, () => controller.abort());
  return controller.signal;
}
