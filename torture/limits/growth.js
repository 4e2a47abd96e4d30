// What has no limit of its own, at its usual size and at ten times that.
import assert from 'node:assert/strict';
import { join } from 'node:path';

const MIB = 2 ** 20;

async function repeat(count, work) {
  for (let i = 0; i < count; i++) await work(i);
}

async function count(iterable) {
  let items = 0;
  for await (const _item of iterable) items++;
  return items;
}

const has = async (list, length) => assert.equal((await list).length, length);

export const GROWTH = {
  directory: {
    usual: 2000,
    async job(size, { open, step }) {
      const workspace = await open({
        isProject: true,
        policy: { quotas: [{ prefix: '/workspace/d', bytes: '1GiB' }] },
      });
      const { fs } = workspace.agent('a');
      await step('create in one directory', () => repeat(size, (i) => fs.writeFile(`/d/${i}`, 'text')));
      await step('list', () => has(fs.readdirPlus('/d'), size));
      await step('glob', () => has(fs.glob('d/*'), size));
      await step('grep', () => has(fs.grep('text'), size));
      await step('diff', async () => assert.ok((await workspace.changes()).length >= size));
      await step('move out of a quota', () => fs.rename('/d', '/e'));
      await step('copy', () => fs.cp('/e', '/f', { recursive: true }));
      await step('remove', () => fs.rm('/f', { recursive: true }));
      await step('verify the log', async () => assert.ok((await workspace.verifyLog()).ok));
    },
  },

  review: {
    usual: 200,
    async job(size, { open, directory, step }) {
      const workspace = await open({ isProject: true });
      await repeat(size, (i) => workspace.fs.writeFile(`/${i % 20}/${i}`, 'text\n'));
      await step('patch', async () => assert.ok((await count(await workspace.patch())) > 0));
      await step('export', () => workspace.export(join(directory(), 'out.tar')));
      await step('apply', () => workspace.apply());
      await has(workspace.changes(), 0);
    },
  },

  records: {
    usual: 2000,
    async job(size, { open, step }) {
      const { kv, tools } = (await open({ channel: true })).agent('a');
      await step('set keys', () => repeat(size, (i) => kv.set(`k${i}`, i)));
      await step('list keys', () => has(kv.list(), size));
      await step('record tool calls', () => repeat(size, (i) => tools.record('t', 1 + (i >> 10), 99, { i })));
      await step('list them by time', () => has(tools.getRecent(0), size));
      await step('the latest of a name', () => has(tools.getByName('t', 10), 10));
      await step('their statistics', () => has(tools.getStats(), 1));
    },
  },

  snapshots: {
    usual: 100,
    async job(size, { open, step, refuses }) {
      const workspace = await open();
      const change = (i) => workspace.fs.writeFile('/f', `${i}`).then(() => workspace.snapshot(`s${i}`));
      await step('take snapshots', () => repeat(size, change));
      if (size === 1000) await refuses('one snapshot more', 'EDQUOT', () => workspace.snapshot());
      await step('restore the first', () => workspace.restore('s0'));
      assert.equal(await workspace.fs.readFile('/f', 'utf8'), '0');
      const names = Array.from({ length: size }, (_, i) => `s${i}`);
      await step('delete them', () => has(workspace.deleteSnapshots(names), size));
    },
  },

  stream: {
    usual: 32,
    async job(size, { open, step }) {
      const { fs } = await open();
      async function* pieces() {
        for (let i = 0; i < size; i++) yield Buffer.alloc(MIB, i + 1);
      }
      await step('write MiB', () => fs.writeFile('/f', pieces()));
      await step('read MiB', async () => assert.equal(await count(fs.readStream('/f')), size));
    },
  },
};
