const [ROW, TOP, LABELS, PLOT, MARGIN] = [14, 40, 150, 480, 50];
/** The axis runs from 2 to the minus this up to 2 to the this. */
const OCTAVES = 3;
const COLOURS = { yes: '#2a7f62', floor: '#2f6db5', no: '#c2452d' };

const xOf = (share) => Math.round(LABELS + (PLOT / 2) * (1 + Math.max(-1, Math.min(1, Math.log2(share) / OCTAVES))));

/** One bar for each judged row, from its limit to where it stands. */
export function chartOf(allRows) {
  const rows = allRows.filter(({ met }) => met in COLOURS);
  const [width, height] = [LABELS + PLOT + MARGIN, TOP + ROW * rows.length + 6];
  const axis = [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8].map(
    (share) =>
      `<path d="M${xOf(share)} ${TOP - 4}V${height}" stroke="${share === 1 ? '#222' : '#ddd'}"/><text x="${xOf(share)}" y="${TOP - 8}" text-anchor="middle">${share === 1 ? 'limit' : `${share} ×`}</text>`,
  );
  const bars = rows.map(({ title, share, met }, i) => {
    const [y, ends] = [TOP + ROW * i, [xOf(1), xOf(share)]];
    const bar = `<rect x="${Math.min(...ends)}" y="${y + 2}" width="${Math.max(1, Math.abs(ends[1] - ends[0]))}" height="${ROW - 4}" fill="${COLOURS[met]}"/>`;
    return `<text x="${LABELS - 8}" y="${y + 11}" text-anchor="end">${title}</text>${bar}`;
  });
  const title = 'Each result over its limit: to the left is met, in blue by the floor';
  return `${[
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="11" fill="#222">`,
    `<title>${title}</title><rect width="${width}" height="${height}" fill="#fff"/>`,
    `<text x="${xOf(1)}" y="14" text-anchor="middle">${title}</text>`,
    ...axis,
    ...bars,
    '</svg>',
  ].join('\n')}\n`;
}
