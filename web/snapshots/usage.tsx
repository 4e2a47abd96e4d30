import type { ReactNode } from 'react';
import type { Activity } from '../../src/server/ui/protocol.js';
import { useRead } from '../api.js';
import { Problem } from '../notices.js';
import { bytes, count, printableName, when } from '../words.js';

const SERIES = [
  ['others', 'other event'],
  ['writes', 'file change'],
  ['denials', 'denial'],
] as const;

const plain = (amount: number): string => amount.toLocaleString('en');

export function Usage(): ReactNode {
  const quotas = useRead('usage', {}, { everyMs: 2000 }).data ?? [];
  const { data, error } = useRead('activity', {}, { everyMs: 5000 });
  return (
    <div className="scroller usage">
      <h2>Quotas</h2>
      {quotas.length === 0 && <p className="faint">This workspace's policy sets none.</p>}
      {quotas.map((quota) => (
        <div className="card" key={quota.prefix}>
          <code>{printableName(quota.prefix)}</code>
          <Bar name="Size" used={quota.usedBytes} limit={quota.bytes} format={bytes} />
          <Bar name="Files" used={quota.usedInodes} limit={quota.inodes} format={plain} />
        </div>
      ))}
      <h2>Activity</h2>
      <Problem error={error} />
      {data && (data.start === 0 ? <p className="faint">Nothing has happened yet.</p> : <Chart {...data} />)}
    </div>
  );
}

interface BarProps {
  readonly name: string;
  readonly used: number;
  readonly limit: number | undefined;
  format(amount: number): string;
}

function Bar({ name, used, limit, format }: BarProps): ReactNode {
  if (limit === undefined) return null;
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
