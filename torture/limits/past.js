// The limits that take too much time or memory for a test, each tried just past it.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readFile } from '../../dist/integrations/tools/read-file.js';
import { SLUICE } from '../../scripts/commands.js';

const MIB = 2 ** 20;

export const PAST = {
  async sizes({ open, refuses }) {
    const workspace = await open();
    const { fs, kv, tools } = workspace;
    const text = 'v'.repeat(64 * MIB - 1);
    await kv.set('k', text.slice(1));
    await refuses('a value', 'EFBIG', () => kv.set('k', text));
    await refuses("a tool call's parameters", 'EFBIG', () => tools.start('t', text));
    await fs.writeFile('/f', '');
    await fs.truncate('/f', 64 * MIB + 1);
    await refuses('a file to edit', 'EFBIG', () => fs.edit('/f', 'a', 'b'));
    await fs.truncate('/f', 2 ** 31);
    await refuses('readFile', 'EFBIG', () => fs.readFile('/f'));
    const context = { agent: workspace.agent('a'), locate: (path) => path };
    await refuses('start_line', 'EFBIG', () => readFile.run({ path: '/f', start_line: 2 }, context));
  },

  async 'key-list'({ open, refuses }) {
    const { kv } = await open();
    for (let i = 0; i < 256; i++) await kv.set(`k${i}`, 'v'.repeat(MIB));
    await refuses('a list of keys', 'EFBIG', () => kv.list());
    assert.equal((await kv.list('k25')).length, 7);
  },

  async 'call-list'({ open, refuses }) {
    const { tools } = (await open()).agent('a');
    for (let i = 0; i < 257; i++) await tools.start('t', 'p'.repeat(MIB - 2));
    await refuses('a list of tool calls', 'EFBIG', () => tools.getRecent(0));
    assert.equal((await tools.getByName('t', 3)).length, 3);
  },

  async queries({ open, refuses }) {
    const workspace = await open();
    const endless = (column) =>
      `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT ${column} FROM n`;
    await refuses("a query's rows", 'EFBIG', () => workspace.sql(endless('i')));
    await refuses("a query's bytes", 'EFBIG', () => workspace.sql(endless(`zeroblob(${MIB})`)));
  },

  async links({ open, refuses }) {
    const workspace = await open();
    await workspace.fs.writeFile('/1', '');
    for (let first = 2; first <= 65_000; first += 5000) {
      await workspace.transaction(async ({ fs }) => {
        for (let i = first; i < first + 5000 && i <= 65_000; i++) await fs.link('/1', `/${i}`);
      });
    }
    await refuses('hard links', 'EMLINK', () => workspace.fs.link('/1', '/more'));
  },

  async depth({ open, directory, refuses, bears }) {
    for (const top of ['', '/output']) {
      const workspace = await open(top ? { channel: true } : { isProject: true });
      const { fs } = workspace;
      async function bury(levels) {
        const way = `${top}/b${'/seven..'.repeat(levels - 1)}`;
        await fs.mkdir(way, { recursive: true });
        await fs.rename(`${top}/a`, `${way}/a`);
        await fs.rename(`${top}/b`, `${top}/a`);
      }
      await fs.writeFile(`${top}/a/f`, 'text');
      for (const levels of [500, 500, 500, 500, top ? 46 : 47]) await bury(levels);
      await refuses('one level more than 2,048', 'ENAMETOOLONG', () => bury(1));
      await bears('diff at that depth', () => workspace.changes());
      await bears('snapshot and remove', () =>
        workspace.snapshot('deep').then(() => fs.rm(`${top}/a`, { recursive: true })),
      );
      await bears('restore', () => workspace.restore('deep'));
      execFileSync(process.execPath, [SLUICE, 'fsck', workspace.path]);
      await refuses('export', 'ENAMETOOLONG', () => workspace.export(join(directory(), 'out')));
      if (top)
        await bears('extract', async () => assert.notEqual((await workspace.extract(directory())).skipped.length, 0));
      else await refuses('apply', 'ENAMETOOLONG', () => workspace.apply());
      if (!top) await bears('discard', () => workspace.discard());
    }
  },

  async gateway({ gateway, refuses }) {
    const send = await gateway();
    await refuses('a JSON body', 'EFBIG', () => send('PUT', '/kv/k', 'v'.repeat(8 * MIB - 1)));
    await refuses('an MCP message', 'EFBIG', () => send('POST', '/mcp', 'v'.repeat(16 * MIB - 1)));
    const streams = [];
    const counted = [
      ['locks', 1000, 'EMFILE', (i) => send('PUT', `/locks/scratch/${i}`, { ttl: '1h' })],
      [
        'uploads',
        1000,
        'EMFILE',
        (i) => send('POST', '/uploads', { path: `/output/${i}`, size: 1, sha256: '0'.repeat(64) }),
      ],
      ['subscribers', 256, 'EAGAIN', async () => streams.push(await send('GET', '/events'))],
    ];
    for (const [what, limit, code, take] of counted) {
      for (let i = 0; i < limit; i++) await take(i);
      await refuses(what, code, () => take(limit));
    }
    for (const { body } of streams) await body.cancel();
  },

  /** These only wait, so they run side by side. */
  async waiting({ open, refuses, bears }) {
    const asking = await open({ policy: { rules: [{ prefix: '/workspace', ops: ['list'], ask: ['create'] }] } });
    const ask = (i) => asking.agent('a').fs.mkdir(`/${i}`);
    const unanswered = Promise.allSettled(Array.from({ length: 100 }, (_, i) => ask(i)));
    while ((await asking.approvals()).length < 100) await sleep(50);
    await refuses('approvals that wait', 'EACCES', () => ask(100));
    const [slow, locked] = [await open(), await open()];
    const { default: Database } = await import('better-sqlite3-multiple-ciphers');
    const holder = new Database(locked.path).exec('BEGIN IMMEDIATE');
    await bears('an approval, a transaction and a lock run out', async () => {
      await Promise.all([
        assert.rejects(
          slow.transaction(() => sleep(31_000)),
          /30 s/,
        ),
        assert.rejects(locked.kv.set('k', 1), { code: 'EBUSY' }),
      ]);
      assert.ok((await unanswered).every(({ reason }) => reason.code === 'EACCES'));
    });
    holder.close();
  },
};
