import { expect, test } from 'vitest';
import { MAIN, makeProject } from '../support/sluice.js';

// Two turns in three are left as a killed apply leaves them: under the name of a process that is gone, or under none.
const CONTENDER = `
import * as fs from 'node:fs';
import { ApplyJournal } from '${MAIN}/../../review/apply/journal.js';
const journal = new ApplyJournal({ root: process.cwd() });
const inside = (name) => journal.directory + '/' + name;
for (let turns = 0; turns < 150; ) {
  await journal.recover();
  if (!journal.claim()) continue;
  fs.mkdirSync('alone');
  fs.writeFileSync(inside('new-0'), '');
  await new Promise(setImmediate);
  fs.readFileSync(inside('new-0'));
  fs.rmdirSync('alone');
  const [self] = fs.readdirSync(inside('holder'));
  if (++turns % 3 === 0) journal.remove();
  else if (turns % 3 === 1) fs.renameSync(inside('holder/' + self), inside('holder/dead ' + process.pid + ' ' + turns));
  else {
    fs.utimesSync(journal.directory, 0, 0);
    fs.unlinkSync(inside('holder/' + self));
  }
  journal.leave();
}`;

test('applies that start, end and clear up after dead ones all at once never touch a live one', async () => {
  const script = 'for i in 1 2 3 4; do node --input-type=module -e "$CONTENDER" || echo failed & done; wait';
  expect(await makeProject().sh(script, { env: { CONTENDER } })).toMatchObject({ stdout: '', stderr: '' });
});
