import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { collect, temporaryDirectory } from '../../../test/support/temporary.js';
import { readEvents, verifyLog } from '../../workspace/events.js';
import { LocalWorkspace } from '../../workspace/local.js';

const step = fc.oneof(
  fc.record({ events: fc.constantFrom(1, 2, 7, 1100), fails: fc.boolean(), looks: fc.boolean() }),
  fc.constantFrom('idle', 'read', 'commit'),
);

test('events that are chained after their answer are those of the calls that succeeded, in order', async () => {
  const scratch = temporaryDirectory();
  let count = 0;
  const property = fc.asyncProperty(fc.array(step, { maxLength: 14, size: 'max' }), async (steps) => {
    const local = await LocalWorkspace.open({ path: join(scratch, `${count++}.db`) });
    const { transactor, audit } = local.store;
    const expected = [];
    for (const [index, each] of steps.entries()) {
      if (each === 'idle') await transactor.catchUp();
      else if (each === 'commit') await transactor.commit();
      else if (each === 'read') expect((await local.read(() => audit.last())).seq).toBe(expected.length);
      else {
        const paths = Array.from({ length: each.events }, (_, i) => `/${index}/${i}`);
        const call = transactor.run('grouped-write', async () => {
          for (const path of paths) await audit.append(local.owner, { op: 'create', path });
          if (each.looks) await audit.page(0, 1);
          if (each.fails) throw new Error('refused');
        });
        if (each.fails) await expect(call).rejects.toThrow('refused');
        else await call.then(() => expected.push(...paths));
      }
    }
    await transactor.commit();
    expect((await collect(readEvents(local.store, {}))).map(({ path }) => path)).toEqual(expected);
    expect(await verifyLog(local.store)).toMatchObject({ ok: true });
    await local.close();
  });
  await fc.assert(property, { seed: 17, numRuns: 40 });
});
