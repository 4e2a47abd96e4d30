import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { AgentFS } from '../../src/index.js';
import { temporaryDirectory } from '../support/temporary.js';

const BUILT = new URL('../../dist/index.js', import.meta.url).href;
const script = (path, body) => [
  '--input-type=module',
  '-e',
  `const { AgentFS } = await import('${BUILT}'); const agent = await AgentFS.open({ path: '${path}' }); ${body}`,
];

test('a file that is being overwritten is whole after kill -9', async () => {
  const path = join(temporaryDirectory(), 'a.db');
  for (let kill = 0; kill < 5; kill++) {
    const loop = `for (let i = 0; ; i++) { await agent.fs.writeFile('/f', Buffer.alloc(65536, i)); if (i === ${kill}) console.log(); }`;
    const child = spawn(process.execPath, script(path, loop));
    await once(child.stdout, 'data');
    child.kill('SIGKILL');
    await once(child, 'exit');
    await using agent = await AgentFS.open({ path });
    const bytes = await agent.fs.readFile('/f');
    expect(bytes).toEqual(Buffer.alloc(65_536, bytes[0]));
  }
});

test('other processes can use an open file, and a closed one is whole by itself', async () => {
  const directory = temporaryDirectory();
  const path = join(directory, 'a.db');
  const agent = await AgentFS.open({ path });
  await agent.kv.set('k', 'from here');
  await promisify(execFile)(
    process.execPath,
    script(path, `await agent.fs.writeFile('/f', await agent.kv.get('k')); await agent.close()`),
  );
  await agent.fs.appendFile('/f', ', and back');
  await agent.close();
  copyFileSync(path, join(directory, 'copy.db'));
  await using copy = await AgentFS.open({ path: join(directory, 'copy.db') });
  expect(await copy.fs.readFile('/f', 'utf8')).toBe('from here, and back');
});
