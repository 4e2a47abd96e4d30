// Finds workspaces by id, by path and by project. A workspace's file is opened only through SQLite.

import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import type Sqlite from 'better-sqlite3-multiple-ciphers';
import { errorCode, remedy, SluiceError } from '../../base/errors.js';
import { hashName } from '../../base/names.js';
import { ancestorsOf, isWithin } from '../../base/paths.js';
import { FORMAT_VERSION } from '../../fs/store/tables.js';
import { removeTree } from '../../platform/runtime-directory.js';
import { FILE_SUFFIXES, SYNC_SUFFIX } from '../../storage/sqlite/file.js';
import { connectSqlite } from '../../storage/sqlite/library.js';
import { DIRECT_RECORD_KEY } from '../direct-record.js';
import { LOCAL_DIRECTORY, sluiceHome } from './home.js';
import { checkId, ID } from './id.js';
import { homesOf } from './private-homes.js';

const UNREADABLE = Symbol();

export interface Entry {
  readonly id: string;
  /** The real path of its file. */
  readonly path: string;
}

export interface Lookup {
  /** The caller destroys something, so an id found in two places is refused instead of guessed. */
  readonly unique?: boolean;
  /** The caller acts on the current project, so an id of another project's workspace is refused. */
  readonly ofThisProject?: boolean;
}

/** The workspace that `reference`, an id or a path, names; without one, this project's latest. */
export function findWorkspace(reference: string | undefined, lookup: Lookup = {}): Entry {
  const entry = reference === undefined ? latestWorkspace() : lookUpWorkspace(reference, lookup);
  if (entry) return entry;
  if (/^https?:\/\//i.test(reference ?? ''))
    throw new SluiceError(
      'usage',
      "This needs a workspace on this machine, not a gateway's URL.",
      'Give an id or a path.',
    );
  throw new SluiceError(
    'unknown-workspace',
    reference === undefined ? `${process.cwd()} has no workspace yet.` : `There is no workspace ${reference}.`,
    remedy('List the workspaces', 'list-workspaces'),
    remedy('Start a run, which makes one', 'run'),
  );
}

export function lookUpWorkspace(reference: string, lookup: Lookup = {}): Entry | undefined {
  if (isPath(reference)) return existsSync(reference) ? entryAt(reference) : undefined;
  checkId(reference);
  const found = entriesWithId(reference);
  if (found.length > 1 && lookup.unique) {
    throw new SluiceError(
      'ambiguous-workspace',
      `${found.length} workspaces have the id ${reference}. Give the path of the one you mean:`,
      ...found.map((entry) => entry.path),
    );
  }
  const [entry] = found;
  if (entry && lookup.ofThisProject) checkProject(entry);
  return entry;
}

/** Sluice's workspaces that an id can name from here, latest first. */
export function listWorkspaces(): Entry[] {
  const entries = places().flatMap((place) => idsIn(place.directory).flatMap((id) => entryIn(place, id) ?? []));
  return withoutRepeats(entries)
    .map((entry) => ({ entry, time: lastUsed(entry.path).getTime() }))
    .sort((a, b) => b.time - a.time)
    .map(({ entry }) => entry);
}

/** The shortest reference that every command takes to mean this workspace. */
export function referenceTo({ id, path }: Entry): string {
  const found = ID.test(id) && !id.startsWith('-') ? entriesWithId(id) : [];
  if (found.length !== 1 || found[0]?.path !== path) return path;
  const base = bindingProject(path);
  return base === undefined || isWithin(process.cwd(), base) ? id : path;
}

/** The directory that a workspace overlays. Nothing if it has none, or can't be read: opening it says why. */
export function projectOf(path: string): string | undefined {
  const base = peek(path, `SELECT value FROM fs_overlay_config WHERE key = 'base_path'`);
  if (base === UNREADABLE) return readNote(projectNote(realpathSync(path)));
  return typeof base === 'string' ? base : undefined;
}

/** The project that a workspace is tied to. A frozen one whose project is missing runs anywhere. */
function bindingProject(path: string): string | undefined {
  const base = projectOf(path);
  if (base === undefined || existsSync(base)) return base;
  // Of an encrypted one, only opening it can tell.
  return peek(path, `SELECT 1 FROM sluice_meta WHERE key = 'is_frozen'`) ? undefined : base;
}

/** Notes an encrypted workspace's project outside its file, so that it can be listed and chosen without its key. */
export function rememberProject(path: string, base: string | undefined): void {
  if (readNote(projectNote(path)) === base) return;
  privateDirectory('used');
  writeFileSync(projectNote(path), base ?? '');
}

/** Nothing for a file that is missing or still empty. One that is no database at all passes for encrypted. */
export function protectionOf(path: string): 'plain' | 'encrypted' | undefined {
  const found = existsSync(path) ? peek(path, 'SELECT 1 FROM sqlite_master') : undefined;
  return found === UNREADABLE ? 'encrypted' : found ? 'plain' : undefined;
}

/** False if opening it would upgrade it, adopt it from AgentFS or import a direct run, which a list must not do. */
export function opensUnchanged(path: string): boolean {
  const isCurrent = `key = 'version' AND value = '${FORMAT_VERSION}'`;
  const hasDirectRun = `EXISTS (SELECT 1 FROM sluice_meta WHERE key = '${DIRECT_RECORD_KEY}')`;
  return peek(path, `SELECT 1 FROM sluice_meta WHERE ${isCurrent} AND NOT ${hasDirectRun}`) === 1;
}

/** For a workspace that has no project: whether it lies in the current directory's own place, or was last used here. */
export function isMadeHere(path: string): boolean {
  return dirname(path) === resolve(LOCAL_DIRECTORY) || usedFrom(path) === process.cwd();
}

/** One value from a workspace's file, read without a key. */
function peek(path: string, query: string): unknown {
  let database: Sqlite.Database | undefined;
  try {
    // Not read-only: such a connection can't remove the -wal and -shm files that it makes.
    database = connectSqlite(path, { fileMustExist: true });
    return database.prepare(query).pluck().get();
  } catch (error) {
    if (errorCode(error) === 'SQLITE_NOTADB') return UNREADABLE;
    if (errorCode(error)?.startsWith('SQLITE_')) return undefined;
    throw error;
  } finally {
    database?.close();
  }
}

/** The id of the workspace whose file this is. */
export function idOf(path: string): string {
  const session = basename(dirname(path));
  return path.endsWith(`/${agentFsSession(session)}`) ? session : basename(path, '.db');
}

/** Where `init` puts a workspace. */
export function localPath(id: string): string {
  checkId(id);
  return resolve(LOCAL_DIRECTORY, `${id}.db`);
}

/** Where `run` puts a new workspace. */
export function newRunPath(reference: string): string {
  if (isPath(reference)) return resolve(reference);
  checkId(reference);
  return join(privateDirectory('workspaces'), `${reference}.db`);
}

/** Takes an unused id for this process alone, so that runs started together never share a workspace. */
export function claimId(id: string): boolean {
  if (entriesWithId(id).length > 0) return false;
  privateDirectory('used');
  try {
    writeFileSync(markerOfUse(newRunPath(id)), '', { flag: 'wx' });
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false;
    throw error;
  }
}

/**
 * Makes a workspace its project's latest. Its file's own time won't do: `apply` and `discard` change that too.
 * A channel has no project, so it counts as one of the directory that it was last used `from`.
 */
export function markUsed(path: string, from?: string): void {
  privateDirectory('used');
  const real = realpathSync(path);
  writeFileSync(markerOfUse(real), from ?? usedFrom(real) ?? '');
}

function usedFrom(path: string): string | undefined {
  return readNote(markerOfUse(path));
}

function readNote(note: string): string | undefined {
  return (existsSync(note) && readFileSync(note, 'utf8')) || undefined;
}

/** When a workspace was last run or mounted, or else made. */
export function lastUsed(path: string): Date {
  const file = statSync(path, { throwIfNoEntry: false });
  const marker = statSync(markerOfUse(path), { throwIfNoEntry: false });
  return new Date(Math.max(marker?.mtimeMs ?? 0, file?.birthtimeMs ?? 0) || (file?.mtimeMs ?? 0));
}

export function sizeOnDisk(path: string): number {
  return filesOf(path).reduce((sum, file) => sum + (statSync(file, { throwIfNoEntry: false })?.size ?? 0), 0);
}

/** The caller has made sure that nothing is using it. */
export async function deleteWorkspace(path: string): Promise<void> {
  for (const file of [...filesOf(path), markerOfUse(path), projectNote(path), summaryNote(path)])
    rmSync(file, { force: true, recursive: file === path + SYNC_SUFFIX });
  await removeTree(homesOf(path));
}

interface Place {
  readonly directory: string;
  /** Set above the current directory, where only the user's own workspaces of that very project count. */
  readonly project?: string;
}

function places(): Place[] {
  const above = [...ancestorsOf(process.cwd())].map((project) => ({
    directory: join(project, LOCAL_DIRECTORY),
    project,
  }));
  return [{ directory: resolve(LOCAL_DIRECTORY) }, ...above, { directory: join(sluiceHome(), 'workspaces') }];
}

function idsIn(directory: string): string[] {
  const names = existsSync(join(directory, '/')) ? readdirSync(directory) : [];
  return names.flatMap((name) => (name.endsWith('.db') && ID.test(name.slice(0, -3)) ? name.slice(0, -3) : []));
}

function entryIn({ directory, project }: Place, id: string): Entry | undefined {
  const path = join(directory, `${id}.db`);
  if (!existsSync(path)) return undefined;
  if (project && (statSync(path).uid !== process.getuid?.() || projectOf(path) !== project)) return undefined;
  return { id, path: realpathSync(path) };
}

/** A session of `agentfs run` comes last. It is never listed, so nothing touches one that wasn't named. */
function entriesWithId(id: string): Entry[] {
  const found = withoutRepeats(places().flatMap((place) => entryIn(place, id) ?? []));
  const session = join(homedir(), agentFsSession(id));
  return found.length === 0 && existsSync(session) ? [{ id, path: realpathSync(session) }] : found;
}

function agentFsSession(id: string): string {
  return join(LOCAL_DIRECTORY, 'run', id, 'delta.db');
}

function entryAt(path: string): Entry {
  return { id: idOf(resolve(path)), path: realpathSync(path) };
}

export function withoutRepeats(entries: Entry[]): Entry[] {
  return [...new Map(entries.map((entry) => [entry.path, entry])).values()];
}

/** Of the projects that hold the current directory, the innermost one's; failing that, a plain one made here. */
export function latestWorkspace(here: string = process.cwd()): Entry | undefined {
  let best: { entry: Entry; depth: number } | undefined;
  for (const entry of listWorkspaces()) {
    const base = bindingProject(entry.path);
    if ((base ?? usedFrom(entry.path)) === here) return entry;
    const belongs = base === undefined ? dirname(entry.path) === resolve(LOCAL_DIRECTORY) : isWithin(here, base);
    const depth = base?.length ?? 0;
    if (belongs && (!best || depth > best.depth)) best = { entry, depth };
  }
  return best?.entry;
}

function checkProject({ id, path }: Entry): void {
  const base = bindingProject(path);
  if (base === undefined || isWithin(process.cwd(), base)) return;
  const rebase = remedy('If the project has moved here, rebase the workspace', 'rebase-here', { workspace: id });
  if (!existsSync(base)) throw new SluiceError('missing-base', `The project of ${id}, ${base}, is gone.`, rebase);
  throw new SluiceError(
    'other-project',
    `The workspace ${id} belongs to another project, ${base}.`,
    `Go there, or name the workspace by its path: ${path}`,
    rebase,
  );
}

function isPath(reference: string): boolean {
  return !ID.test(reference) && (reference.includes('/') || reference.endsWith('.db') || existsSync(reference));
}

function privateDirectory(name: string): string {
  const directory = join(sluiceHome(), name);
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  return realpathSync(directory);
}

function markerOfUse(path: string): string {
  return join(sluiceHome(), 'used', hashName(path).toString(36));
}

function projectNote(path: string): string {
  return `${markerOfUse(path)}.project`;
}

export function summaryNote(path: string): string {
  return `${markerOfUse(path)}.summary`;
}

function filesOf(path: string): string[] {
  return FILE_SUFFIXES.map((suffix) => path + suffix);
}
