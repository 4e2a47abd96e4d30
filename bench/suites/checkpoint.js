import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { under } from '../goals.js';
import { ENV, run, shell, sluice } from '../processes.js';
import { median } from '../rows.js';

const KEPT_PROMPTS = 100;
const EARLIER_PROMPTS = KEPT_PROMPTS + 10;
const TIMED_PROMPTS = 11;

/** Stands for an agent. Each turn edits ten files and adds one, and prints how many microseconds its prompt waited. */
const turns = (count) => `for turn in $(seq ${count}); do
  for i in {0..9}; do echo "turn $turn" >> d2/f10$i.js; done; echo new > d3/new-${count}-$turn
  start=$EPOCHREALTIME
  perl ~/.sluice-hook prompt <<< '{"prompt": "Go on with the next step"}'
  echo $((\${EPOCHREALTIME/./} - \${start/./}))
done`;

/** What an agent waits for at a prompt, once each new checkpoint also removes the oldest. */
export const checkpoint = {
  targets: ['with-update', 'sluice'],
  goal: under(50, 'ms'),
  setUp: (fixtures, { projectFiles }) => fixtures.checkout(projectFiles),
  async measure(_, checkout, { name, scratch }) {
    // A home of its own, so that the person's login and settings stay out of it.
    const home = join(scratch, 'home');
    const env = { PATH: ENV.PATH, LC_ALL: 'C', HOME: home, SLUICE_HOME: join(scratch, 'state') };
    const command = (...args) => run(sluice(...args), { cwd: checkout, env });
    mkdirSync(join(home, '.config/sluice'), { recursive: true });
    function converse(count, update) {
      writeFileSync(join(home, '.config/sluice/config.json'), JSON.stringify({ update }));
      return command('run', '--session', 'bench', '--agent', 'claude', '--net', 'none', '--', ...shell(turns(count)));
    }
    await converse(EARLIER_PROMPTS, false);
    const waits = await converse(TIMED_PROMPTS, name === 'with-update');

    // The hook never fails, so a broken one would only look fast.
    const prompts = JSON.parse(await command('snapshots', 'bench', '--json')).filter(({ kind }) => kind === 'prompt');
    if (prompts.length !== KEPT_PROMPTS || prompts.at(-1).name !== `prompt-${EARLIER_PROMPTS + TIMED_PROMPTS}`)
      throw new Error('Not every prompt got its checkpoint.');
    return { value: median(waits.trim().split('\n').map(Number)) / 1000 };
  },
};
