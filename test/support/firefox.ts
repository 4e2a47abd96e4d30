// Playwright drives only its own build of Firefox, or one that is newer than Debian's.
// So this speaks Marionette, Firefox's own protocol: WebDriver's commands as `LENGTH:JSON` over TCP.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import type { Project } from './sluice.js';

const PATIENCE_MS = 60_000;
const PREFERENCES = {
  'marionette.port': 0,
  // Keeps Firefox's own services from reaching the internet.
  'network.dns.disabled': true,
};

type Reply = [kind: 1, id: number, error: { message: string } | null, result: { value: unknown }];

interface Firefox {
  goto(url: string): Promise<void>;
  /** Waits for an element to match. */
  find(xpath: string): Promise<string>;
  click(xpath: string): Promise<void>;
}

/** Starts a headless Firefox in the project's home, and ends it with the test. */
export async function startFirefox({ root, env }: Project): Promise<Firefox> {
  const profile = join(root, 'firefox');
  mkdirSync(profile);
  const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
  writeFileSync(join(profile, 'user.js'), lines.join(''));
  const child = spawn('firefox-esr', ['--headless', '--marionette', '--profile', profile], { env, stdio: 'ignore' });
  await once(child, 'spawn');
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill();
    await exited;
  });

  const readPort = (): number => Number(readFileSync(join(profile, 'MarionetteActivePort'), 'utf8'));
  const port = await vi.waitFor(() => readPort() || Promise.reject(new Error('No port yet')), PATIENCE_MS);
  const socket = connect(port, '127.0.0.1');
  const replies = messagesFrom(socket);
  await replies.next(); // The greeting.
  let id = 0;
  const send = async (command: string, parameters: object): Promise<unknown> => {
    const message = JSON.stringify([0, ++id, `WebDriver:${command}`, parameters]);
    socket.write(`${Buffer.byteLength(message)}:${message}`);
    const [, , error, result] = (await replies.next()).value as Reply;
    if (error) throw new Error(error.message);
    return result.value;
  };
  await send('NewSession', { timeouts: { implicit: PATIENCE_MS } });

  const find = async (xpath: string): Promise<string> =>
    Object.values((await send('FindElement', { using: 'xpath', value: xpath })) as object)[0];
  return {
    find,
    goto: async (url) => void (await send('Navigate', { url })),
    click: async (xpath) => void (await send('ElementClick', { id: await find(xpath) })),
  };
}

async function* messagesFrom(socket: Socket): AsyncGenerator<unknown> {
  let unread = Buffer.alloc(0);
  for await (const piece of socket) {
    unread = Buffer.concat([unread, piece]);
    for (let colon = unread.indexOf(':'); colon !== -1; colon = unread.indexOf(':')) {
      const end = colon + 1 + Number(unread.toString('utf8', 0, colon));
      if (unread.length < end) break;
      yield JSON.parse(unread.toString('utf8', colon + 1, end));
      unread = unread.subarray(end);
    }
  }
  throw new Error('Firefox closed the connection.');
}
