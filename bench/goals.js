// A goal is `{ text, judge }`. Given `of(target?, job?, field?)`, a figure, and the row's own, `judge` gives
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
  judge: (of) => under(megabytes, 'MB').judge(of, of(undefined, undefined, 'peakBytes') / 1e6),
});

export const both = (...goals) => ({
  text: goals.map(({ text }) => text).join('; '),
  judge(of, own) {
    const verdicts = goals.map((goal) => goal.judge(of, own));
    return verdict(verdicts.map(({ result }) => result).join('; '), Math.max(...verdicts.map(({ share }) => share)));
  },
});

/** A goal of time, which more memory must not buy. */
export const inLittleMemory = (goal) => both(goal, serverUnder(300));

export const atMostInMean = (limit, target, jobs) => ({
  text: `${atMost(limit, target).text} in geometric mean`,
  judge(of) {
    const product = jobs.reduce((all, job) => (all * of('sluice', job)) / of(target, job), 1);
    return atMost(limit, target).judge(() => 1, product ** (1 / jobs.length));
  },
});

/** Leaves out the start and the end of a run. */
export const commandAtMost = (limit, target) => ({
  text: `the command ${atMost(limit, target).text}`,
  judge(of) {
    const commandOf = (whose) => of(whose, undefined, 'commandMs');
    return atMost(limit, target).judge(commandOf, commandOf());
  },
});

/** For what is done on top of `without`. */
export const addsAtMost = (limit, target, without) => ({
  text: `adds ≤ ${limit} × ${target} to ${without}`,
  judge: (of, own) => atMost(limit, target).judge(of, own - of(without)),
});
