// What a workspace's private home holds. A command wrote it, so no link is followed and nothing in it may fail a list.
import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { basename, join } from 'node:path';
import { readSmallFile } from '../../platform/files.js';
import { HOME_OWNER, homesOf } from './private-homes.js';

export function sizeOfHome(workspace: string): number {
  const linked = new Set<number>();
  let size = 0;
  for (const home of homesIn(workspace)) {
    for (const { stat } of filesBelow(home)) {
      if (linked.has(stat.ino)) continue;
      if (stat.nlink > 1) linked.add(stat.ino);
      size += stat.size;
    }
  }
  return size;
}

/** Whether a command has left anything there. Sluice's own copies of the person's settings each have a note. */
export function hasUsedHome(workspace: string): boolean {
  for (const home of homesIn(workspace)) {
    const notes = [...filesBelow(join(home, 'notes'))];
    const isCopy = (path: string, { size }: Stats): boolean =>
      notes.some((note) => note.stat.size === size && readSmallFile(note.path) === readSmallFile(path));
    const places = entriesOf(join(home, 'places')).flatMap((place) => [join(place, 'files'), join(place, 'upper')]);
    for (const directory of [join(home, 'files'), ...places])
      for (const { path, stat } of filesBelow(directory)) if (stat.isFile() && !isCopy(path, stat)) return true;
  }
  return false;
}

const homesIn = (workspace: string): string[] =>
  entriesOf(homesOf(workspace)).filter((path) => basename(path) !== HOME_OWNER);

function* filesBelow(directory: string): Generator<{ path: string; stat: Stats }> {
  const waiting = [directory];
  for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
    const stat = statOf(path);
    if (stat?.isDirectory()) for (const entry of entriesOf(path)) waiting.push(entry);
    else if (stat) yield { path, stat };
  }
}

function entriesOf(directory: string): string[] {
  try {
    return readdirSync(directory).map((name) => join(directory, name));
  } catch {
    return [];
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return lstatSync(path);
  } catch {
    return undefined;
  }
}
