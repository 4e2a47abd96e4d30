import type { Gateway } from './gateway.js';
import { pause } from './pause.js';
import { sweep } from './sweep.js';

const RELAY_MS = 100;
const DISPATCH_MS = 250;
const SAVE_TRAFFIC_MS = 1000;
const REST_AFTER_FAILURE_MS = 5000;

/** What a node does besides answering, until it stops. It ends only after `drained`, since requests leave work. */
export async function runBackground(gateway: Gateway, drained: Promise<unknown>): Promise<void> {
  const { settings, observer, stopping, activity, dispatcher, traffic } = gateway;
  async function every(ms: number, during: string, work: () => unknown): Promise<void> {
    for (let rest = ms; await pause(rest, stopping.signal); ) {
      try {
        await work();
        rest = ms;
      } catch (error) {
        if (!stopping.signal.aborted) observer.failure(error, during);
        rest = Math.max(ms, REST_AFTER_FAILURE_MS);
      }
    }
  }
  await Promise.all([
    every(settings.sweepMs, 'sweeping', () => sweep(gateway)),
    every(RELAY_MS, 'relaying events', () => activity.relay()),
    every(DISPATCH_MS, 'sending webhooks', () => dispatcher.dispatch()),
    every(SAVE_TRAFFIC_MS, 'saving usage', () => traffic.save()),
    drained,
  ]);
  await Promise.all([activity.finish(), dispatcher.whenIdle()]);
  await traffic.save().catch((error) => observer.failure(error, 'saving usage'));
}
