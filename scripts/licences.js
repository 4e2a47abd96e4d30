import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './commands.js';

/** The licence of each package that esbuild put into these builds, which were made in ROOT with `metafile`. */
export function licencesOf(...builds) {
  const files = builds.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  const homes = new Set(files.flatMap((file) => file.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const texts = [...homes].sort().map((home) => {
    const licence = readdirSync(join(ROOT, home)).find((name) => /^licen[cs]e/i.test(name));
    return `${home.split('node_modules/').at(-1)}\n\n${readFileSync(join(ROOT, home, licence), 'utf8')}`;
  });
  return texts.join('\n\n');
}
