// Where else this user keeps workspaces, so that a sandbox can hide those too. Each place is noted as a link.
import { existsSync, lstatSync, lutimesSync, mkdirSync, readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { hashName } from '../../base/names.js';
import { isWithin } from '../../base/paths.js';
import { defaultHome, LOCAL_DIRECTORY, sluiceHome } from './home.js';

/** Each costs every run a mount. */
const MAX_PLACES = 200;

/** Notes the `.agentfs` or the `$SLUICE_HOME` that holds this workspace. */
export function notePlaceOf(file: string): void {
  const directory = dirname(file);
  // A sandbox has a /tmp of its own.
  if (isWithin(directory, '/tmp')) return;
  const hasDefault = existsSync(defaultHome());
  if (basename(directory) === LOCAL_DIRECTORY) note(directory, hasDefault ? defaultHome() : sluiceHome());
  if (hasDefault && sluiceHome() !== defaultHome() && existsSync(sluiceHome())) note(sluiceHome(), defaultHome());
}

/** Those that were used latest. Some may be gone. */
export function knownPlaces(): string[] {
  const notes = [...new Set([sluiceHome(), defaultHome()])].flatMap(notesIn);
  return [defaultHome(), ...notes.map(({ place }) => place)];
}

function note(place: string, home: string): void {
  const link = join(home, 'places', hashName(place).toString(36));
  try {
    if (lstatSync(link, { throwIfNoEntry: false })) lutimesSync(link, new Date(), new Date());
    else {
      mkdirSync(dirname(link), { recursive: true, mode: 0o700 });
      let kept = 0;
      for (const other of notesIn(home))
        if (!existsSync(other.place) || ++kept >= MAX_PLACES) rmSync(other.link, { force: true });
      symlinkSync(place, link);
    }
  } catch {
    // A workspace must open without a writable home, as inside a sandbox.
  }
}

/** Latest first. */
function notesIn(home: string): { link: string; place: string; time: number }[] {
  const directory = join(home, 'places');
  const notes = (existsSync(join(directory, '/')) ? readdirSync(directory) : []).flatMap((name) => {
    const link = join(directory, name);
    try {
      return { link, place: readlinkSync(link), time: lstatSync(link).mtimeMs };
    } catch {
      // Another process has just dropped it.
      return [];
    }
  });
  return notes.sort((a, b) => b.time - a.time);
}
