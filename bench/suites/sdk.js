import { join } from 'node:path';
import { both, faster, under } from '../goals.js';
import { node, run } from '../processes.js';
import { stateIn } from '../targets.js';

/** The jobs build on each other, so one worker does them all for the first that asks. */
const timedInWorker = (job, factor) => ({
  targets: ['agentfs', 'agentfs-unsynced', 'sluice'],
  goal: both(faster(factor, 'agentfs'), faster(1, 'agentfs-unsynced')),
  async measure(visit, _, { name, scratch, sizes }) {
    visit.times ??= run(node('sdk-worker.js', name, scratch, sizes.calls, sizes.sdkMebibytes), stateIn(scratch)).then(
      JSON.parse,
    );
    return { value: (await visit.times)[job] };
  },
});

const FACTORS = {
  'sdk-write': 10,
  'sdk-stat': 1,
  'sdk-read': 10,
  'sdk-remove': 10,
  'sdk-write-large': 10,
  'sdk-read-large': 1,
  'kv-set': 5,
  'kv-get': 1,
  'tool-record': 5,
};

export const sdk = {
  jobs: {
    ...Object.fromEntries(Object.entries(FACTORS).map(([job, factor]) => [job, timedInWorker(job, factor)])),
    'stream-memory': {
      targets: ['sluice'],
      rounds: () => 1,
      unit: 'MB',
      goal: under(200, 'MB'),
      async measure(_, __, { scratch, sizes }) {
        return {
          value:
            (await run(node('stream-worker.js', join(scratch, 'stream.db'), 2 * sizes.mebibytes), stateIn(scratch))) /
            1e6,
        };
      },
    },
  },
};
