// A goal is `{ text, judge }`. Given `of(target, job?, field?)`, a median, and the row's own, `judge` gives
// `{ result, met, share }`. A share is how much of its allowance the row used, so 1 is the limit.

const shown = (ratio) => `${ratio.toFixed(ratio < 10 ? 2 : 0)} ×`;
const verdict = (result, share) => ({ result, share, met: share <= 1 ? 'yes' : 'no' });

export const atMost = (limit, target) => ({
  text: `≤ ${limit} × ${target}`,
  judge: (of, own) => verdict(shown(own / of(target)), own / of(target) / limit),
});

export const atLeast = (share, target) => ({
  text: `≥ ${share} × ${target}`,
  judge: (of, own) => verdict(shown(own / of(target)), (share * of(target)) / own),
});

export const faster = (factor, target) => ({
  text: `${factor === 1 ? '' : `${factor} × `}faster than ${target}`,
  judge: (of, own) => verdict(`${shown(of(target) / own)} as fast`, (own * factor) / of(target)),
});

export const under = (limit, unit) => ({
  text: `≤ ${limit} ${unit}`,
  judge: (_, own) => verdict(`${Number(own.toPrecision(3))} ${unit}`, own / limit),
});

export const serverUnder = (megabytes) => ({
  text: `server ≤ ${megabytes} MB`,
  judge: (of) => under(megabytes, 'MB').judge(of, of('sluice', undefined, 'peakBytes') / 1e6),
});

export const both = (...goals) => ({
  text: goals.map(({ text }) => text).join('; '),
  judge(of, own) {
    const verdicts = goals.map((goal) => goal.judge(of, own));
    return verdict(verdicts.map(({ result }) => result).join('; '), Math.max(...verdicts.map(({ share }) => share)));
  },
});

/** Where even the server in memory misses the limit, the row is judged against that floor. */
export const nearPlainOrFloor = (limit) => ({
  text: `≤ ${limit} × plain, or the floor`,
  judge(of, own) {
    const direct = atMost(limit, 'plain').judge(of, own);
    if (direct.share <= 1 || !(of('memory') > limit * of('plain'))) return direct;
    const floor = both(atMost(1.5, 'memory'), faster(2, 'fuse-overlayfs')).judge(of, own);
    const result = `${direct.result}; ${shown(own / of('memory'))} memory; ${shown(of('fuse-overlayfs') / own)} as fast as fuse-overlayfs`;
    return floor.share <= 1 ? { result, share: floor.share, met: 'floor' } : { ...direct, result };
  },
});

export const fasterInMean = (factor, target, jobs) => ({
  text: faster(factor, target).text,
  judge(of) {
    const product = jobs.reduce((all, job) => (all * of(target, job)) / of('sluice', job), 1);
    return faster(factor, target).judge(() => product ** (1 / jobs.length), 1);
  },
});

/** For what is done on top of `without`. */
export const addsAtMost = (limit, target, without) => ({
  text: `adds ≤ ${limit} × ${target} to ${without}`,
  judge: (of, own) => atMost(limit, target).judge(of, own - of(without)),
});
