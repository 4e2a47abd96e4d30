// Turns a suite's samples into the rows of the table.
import { availableParallelism, cpus, release, totalmem } from 'node:os';

const MACHINE = `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${/^[\d.]+/.exec(release())}, Node ${process.versions.node}`;

const figure = (number) => (number < 100 ? Number(number.toPrecision(2)) : Math.round(number)).toLocaleString('en-US');

/** NaN if there are no numbers. */
export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

export function rowsOf({ suite, samples, failures }, remark) {
  const valuesOf = (target, job, field = 'value') =>
    samples.filter((sample) => sample.job === job && sample.target === target).flatMap((sample) => sample[field] ?? []);
  const hasFailed = (target, job) => failures.some((failure) => failure.job === job && failure.target === target);

  function spread(target, { name, unit = 'ms' }) {
    if (hasFailed(target, name)) return 'failed';
    const values = valuesOf(target, name);
    const range = values.length > 1 ? ` (${figure(Math.min(...values))}–${figure(Math.max(...values))})` : '';
    return values.length > 0 ? `${figure(median(values))}${unit === 'ms' ? '' : ` ${unit}`}${range}` : '';
  }

  function costs(target, job) {
    const [cpu, peak, requests] = ['cpuMs', 'peakBytes', 'requestsPerFile'].map((field) =>
      valuesOf(target, job, field),
    );
    const [command, after, change] = ['commandMs', 'afterMs', 'changeMs'].map((field) => valuesOf(target, job, field));
    const [p99, statements] = ['p99Ms', 'statementsPerRequest'].map((field) => valuesOf(target, job, field));
    return [
      // Only a run has an end worth showing.
      after.length > 0 && `${figure(median(command))} in the command, ${figure(median(after))} after it`,
      change.length > 0 && `the change took ${figure(median(change))}`,
      p99.length > 0 && `p99 ${figure(median(p99))}`,
      statements.length > 0 && `${figure(median(statements))} statements a request`,
      cpu.length > 0 && `CPU ${figure(median(cpu))}`,
      peak.length > 0 && `${figure(Math.max(...peak) / 1e6)} MB`,
      median(requests) > 0 && `${figure(median(requests))} requests a file`,
    ].filter(Boolean);
  }

  function row(job) {
    const { name, title = name, subject = 'sluice', beside = job.targets, goal, from = [name] } = job;
    const isFailure = from.some((source) => hasFailed(subject, source));
    const wasMeasured = from.every((source) => valuesOf(subject, source).length > 0);
    // Without its subject, a job's first row still shows the other targets.
    const showsOthers = title === name && job.targets.some((target) => spread(target, job));
    if (!isFailure && !wasMeasured && !showsOthers) return [];
    function of(target = subject, source = name, field = 'value') {
      const values = valuesOf(target, source, field);
      if (hasFailed(target, source) || values.length === 0) return Number.NaN;
      return field === 'peakBytes' ? Math.max(...values) : median(values);
    }
    const verdict = goal.judge(of, of(subject));
    const others = beside
      .filter((target) => target !== subject && spread(target, job))
      .map((target) => {
        const cost = costs(target, name);
        return `${target} ${spread(target, job)}${cost.length > 0 ? `: ${cost.join(', ')}` : ''}`;
      });
    return {
      suite: suite.name,
      title,
      own: spread(subject, job),
      costs: costs(subject, name).join(', '),
      others,
      goal: goal.text,
      ...(Number.isNaN(verdict.share) ? { result: '', met: isFailure ? 'failed' : 'unknown' } : verdict),
      rounds: valuesOf(subject, from[0]).length,
      remark,
      machine: MACHINE,
    };
  }

  return suite.jobs.flatMap((job) => [job, ...(job.also ?? []).map((other) => ({ ...job, ...other }))].flatMap(row));
}
