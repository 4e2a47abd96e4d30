import type { ReactNode } from 'react';
import type { Activity, Quota } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Problem } from '../notices.js';
import { bytes, count, printableName, when } from '../words.js';

const SERIES = [
  ['others', 'other event'],
  ['writes', 'file change'],
  ['denials', 'denial'],
] as const;

const plain = (amount: number): string => amount.toLocaleString('en');

const RESOURCES: Record<Quota['resource'], [name: string, format: (amount: number) => string]> = {
  bytes: ['Size', bytes],
  inodes: ['Files', plain],
  openFiles: ['Open files', plain],
  toolCallBytes: ['Tool calls', bytes],
  logEvents: ['Events in the log', plain],
};

export function Usage(): ReactNode {
  const quotas = useRead('usage', {}, { everyMs: 2000 });
  const { data, error } = useRead('activity', {}, { everyMs: 5000 });
  const prefixes = [...new Set(quotas.data?.map(({ prefix }) => prefix))].sort();
  return (
    <div className="scroller usage">
      <h2>Quotas</h2>
      <Problem error={quotas.error} />
      {quotas.data?.length === 0 && <p className="faint">This workspace's policy sets none.</p>}
      {prefixes.map((prefix) => (
        <div className="card" key={prefix}>
          {prefix === '/' ? <strong>The whole workspace</strong> : <code>{printableName(prefix)}</code>}
          {quotas.data
            ?.filter((quota) => quota.prefix === prefix)
            .map((quota) => (
              <Bar key={`${quota.resource} ${quota.limit}`} {...quota} />
            ))}
        </div>
      ))}
      <h2>Activity</h2>
      <Problem error={error} />
      {data && (data.start === 0 ? <p className="faint">Nothing has happened yet.</p> : <Chart {...data} />)}
    </div>
  );
}

function Bar({ resource, used, limit }: Quota): ReactNode {
  const [name, format] = RESOURCES[resource];
  return (
    <label className="quota">
      <span className="grow">{name}</span>
      <small>
        {format(used)} of {format(limit)}
      </small>
      <meter value={used} max={limit} low={0.8 * limit} high={0.95 * limit} optimum={0} />
    </label>
  );
}

function Chart({ start, stepMs, steps }: Activity): ReactNode {
  const peak = Math.max(1, ...steps.map(({ writes, denials, others }) => writes + denials + others));
  const columns = steps.map((step, at) => ({ step, time: start + at * stepMs }));
  const totalOf = (series: (typeof SERIES)[number][0]): number => steps.reduce((sum, step) => sum + step[series], 0);
  return (
    <figure className="card">
      <small>{count(peak, 'event')}</small>
      <div className="chart" role="img" aria-label="Events over time">
        {columns.map(({ step, time }) => (
          <div
            key={time}
            title={`${when(time)}: ${SERIES.map(([series, noun]) => count(step[series], noun)).join(', ')}`}
          >
            {SERIES.map(
              ([series]) =>
                step[series] > 0 && (
                  <div key={series} className={series} style={{ height: `${(100 * step[series]) / peak}%` }} />
                ),
            )}
          </div>
        ))}
      </div>
      <small className="axis">
        <span>{when(start)}</span>
        <span>{when(start + steps.length * stepMs)}</span>
      </small>
      <figcaption>
        {SERIES.map(([series, noun]) => (
          <span key={series}>
            <span className={`swatch ${series}`} /> {count(totalOf(series), noun)}
          </span>
        ))}
      </figcaption>
    </figure>
  );
}
