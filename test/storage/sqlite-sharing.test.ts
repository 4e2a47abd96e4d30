import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Workspace } from '../../src/index.js';
import { SqliteFile } from '../../src/storage/sqlite/file.js';
import { temporaryDirectory } from '../support/temporary.js';

async function closedLater(opening) {
  const opened = await opening;
  onTestFinished(() => opened.close());
  return opened;
}

test('a write after an fsync keeps what another connection wrote before it', async () => {
  const path = join(temporaryDirectory(), 'w.db');
  const one = await closedLater(Workspace.open({ path }));
  const other = await closedLater(Workspace.open({ path }));
  await one.fs.writeFile('/log', 'first ');
  const file = await one.fs.open('/log');
  await other.fs.appendFile('/log', 'second ');
  await file.fsync();
  await one.fs.appendFile('/log', 'third');
  expect(await other.fs.readFile('/log', 'utf8')).toBe('first second third');
});

test.each(['sync', 'erase', 'compact'])("%s doesn't hide another connection's commit", async (upkeep) => {
  const path = join(temporaryDirectory(), 'w.db');
  const other = await closedLater(Workspace.open({ path }));
  const file = await closedLater(SqliteFile.open(path, { create: false, pageSize: 4096 }));
  const othersWrote = () => file.transaction(true, async (transaction) => transaction.othersWrote);
  await othersWrote();
  await other.fs.writeFile('/f', 'new');
  await file[upkeep]();
  expect([await othersWrote(), await othersWrote()]).toEqual([true, false]);
});
