const [BAR, GAP, TOP, LABELS, PLOT, MARGIN] = [11, 9, 46, 110, 500, 50];
const COLOURS = { Sluice: '#2f6db5', 'fuse-overlayfs': '#d9962b', overlayfs: '#999' };
const TITLE = 'Time of each job, as a multiple of its time in a plain directory. Shorter is faster.';

/** The median at the start of a figure such as `1,669 (1,654–1,827)`, or NaN if there is none. */
const medianOf = (figure = '') => Number.parseFloat(figure.replaceAll(',', ''));

function ratiosOf({ own, peers }) {
  const timeOf = (wanted) => medianOf(wanted === 'Sluice' ? own : peers.find(({ name }) => name === wanted)?.figure);
  return Object.keys(COLOURS).map((name) => timeOf(name) / timeOf('plain'));
}

/** A group of bars for each job that ran in a plain directory, on Sluice and on both overlays. */
export function chartOf(rows) {
  const jobs = rows
    .map((row) => ({ title: row.title, ratios: ratiosOf(row) }))
    .filter(({ ratios }) => ratios.every(Number.isFinite));
  const colours = Object.values(COLOURS);
  const step = colours.length * BAR + GAP;
  const [width, height] = [LABELS + PLOT + MARGIN, TOP + step * jobs.length];
  const longest = Math.max(1, ...jobs.flatMap(({ ratios }) => ratios));
  const lengthOf = (ratio) => Math.round((PLOT * ratio) / longest);
  const legend = Object.entries(COLOURS).map(
    ([name, colour], i) =>
      `<rect x="${LABELS + 120 * i}" y="25" width="10" height="10" fill="${colour}"/><text x="${LABELS + 120 * i + 14}" y="34">${name}</text>`,
  );
  const groups = jobs.flatMap(({ title, ratios }, row) => [
    `<text x="${LABELS - 8}" y="${TOP + step * row + 20}" text-anchor="end">${title}</text>`,
    ...ratios.map((ratio, i) => {
      const y = TOP + step * row + BAR * i;
      return `<rect x="${LABELS}" y="${y}" width="${lengthOf(ratio)}" height="${BAR - 1}" fill="${colours[i]}"/><text x="${LABELS + lengthOf(ratio) + 4}" y="${y + 9}" font-size="10">${ratio.toFixed(1)} ×</text>`;
    }),
  ]);
  return `${[
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="11" fill="#222">`,
    `<title>${TITLE}</title><rect width="${width}" height="${height}" fill="#fff"/>`,
    `<text x="${LABELS}" y="15">${TITLE}</text>`,
    `<path d="M${LABELS + lengthOf(1)} ${TOP - 4}V${height}" stroke="#ddd"/>`,
    ...legend,
    ...groups,
    '</svg>',
  ].join('\n')}\n`;
}
