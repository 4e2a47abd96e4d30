import { chmodSync, copyFileSync, linkSync, lstatSync, mkdirSync, renameSync, rmdirSync, unlinkSync } from 'node:fs';
import { errorCode, SluiceError } from '../../base/errors.js';
import { hashName } from '../../base/names.js';
import { isWithin, OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { isDirectory, isFile, PERMISSIONS } from '../../fs/mode.js';
import { type HostStat, type Project, STAGING_NAME } from '../../fs/overlay/project.js';
import { flushSync } from '../../platform/files.js';
import { hostPath } from '../../platform/host-path.js';
import { isStartOf, rewriteInPlace } from '../../workspace/host-files.js';
import { giveAttributes, type HostAttributes } from './host-attributes.js';

/** One atomic change to the project. `expect` is the signature of what must be at the path, or null for nothing. */
export type Step = { readonly path: string } & (
  | {
      readonly kind: 'put';
      readonly slot: number;
      readonly expect: string | null;
      readonly staged: string;
      readonly stamp?: string | undefined;
    }
  | { readonly kind: 'remove'; readonly slot: number; readonly expect: string; readonly stamp: string }
  /** Writes into the file that is there, once a copy of it is safe. */
  | { readonly kind: 'rewrite'; readonly slot: number; readonly expect: string }
  | { readonly kind: 'mkdir'; readonly attributes?: HostAttributes | undefined }
  | { readonly kind: 'rmdir'; readonly mode: number; readonly attributes?: HostAttributes | undefined }
  | { readonly kind: 'chmod'; readonly expect: string; readonly from: number; readonly to: number }
);

/** Unlike a stamp, it survives the renames and links that an apply itself makes. */
export function signatureOf(raw: HostStat['raw']): string {
  return isDirectory({ mode: Number(raw.mode) }) ? DIRECTORY : `${raw.ino}:${raw.mtimeNs}:${raw.size}`;
}

export const DIRECTORY = 'directory';

/** The directory that holds a path's staging directory. An outside repository may be on another disk, so it has its own. */
export const stagingParent = (path: string): string => (isWithin(path, OUTSIDE_GIT) ? OUTSIDE_GIT : '/');

/** A host path. Other checkouts may be applying to the same outside repository. */
export function stagingFor(project: Project, path: string): string {
  const parent = stagingParent(path);
  const staging = `${project.locate(parent)}/${STAGING_NAME}`;
  return parent === '/' ? staging : `${staging}/${hashName(project.root).toString(36)}`;
}

export const newFile = (staging: string, slot: number): string => `${staging}/new-${slot}`;
export const oldName = (slot: number): string => `old-${slot}`;
const oldFile = (staging: string, slot: number): string => `${staging}/${oldName(slot)}`;
const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

export class ProjectChanged extends SluiceError {
  constructor(path: string) {
    super('EBUSY', `${path} changed in the project during the apply. Nothing was applied.`, 'Apply again.');
  }
}

const twinInTheWay = (path: string): SluiceError =>
  new SluiceError(
    'EEXIST',
    `This disk takes ${path} for another name, which differs only in case or accents. Nothing was applied.`,
    'Rename one of the two, or leave this one out.',
  );

/** Checks first that the path is as planned and that no link leads to it. */
export function takeStep(project: Project, step: Step): void {
  const staging = stagingFor(project, step.path);
  const target = hostPath(project.locate(step.path));
  const [current, parent] = [project.stat(step.path), project.stat(parentPath(step.path))];
  const expected = 'expect' in step ? step.expect : step.kind === 'rmdir' ? DIRECTORY : null;
  if (!isDirectory(parent) || (current ? signatureOf(current.raw) : null) !== expected)
    throw new ProjectChanged(step.path);
  if (!current && project.hasTwin(step.path)) throw twinInTheWay(step.path);
  if (step.kind === 'put' && current) keepCopy(target, oldFile(staging, step.slot));
  if (step.kind === 'put') renameSync(newFile(staging, step.slot), target);
  else if (step.kind === 'rewrite') {
    const [draft, copy] = [`${oldFile(staging, step.slot)}.draft`, oldFile(staging, step.slot)];
    copyFileSync(target, draft);
    flushSync(draft);
    renameSync(draft, copy);
    flushSync(staging);
    rewriteInPlace(target, newFile(staging, step.slot));
  } else if (step.kind === 'remove') renameSync(target, oldFile(staging, step.slot));
  else if (step.kind === 'rmdir') rmdirSync(target);
  else if (step.kind === 'chmod') chmodSync(target, step.to);
  else {
    makeDirectory(target, step.attributes, 0o700);
  }
}

function makeDirectory(target: string | Buffer, attributes: HostAttributes | undefined, mode: number): void {
  mkdirSync(target, 0o700);
  if (attributes) giveAttributes(target, attributes);
  chmodSync(target, mode);
}

function keepCopy(file: string | Buffer, copy: string): void {
  try {
    linkSync(file, copy);
  } catch (error) {
    // Somebody else's file, or a filesystem without hard links.
    if (errorCode(error) !== 'EPERM' && errorCode(error) !== 'ENOTSUP') throw error;
    copyFileSync(file, copy);
  }
}

/** Judges by what it finds, so it is safe on a step never taken or already undone. It spares the person's later edits. */
export function undoStep(project: Project, step: Step): void {
  const staging = stagingFor(project, step.path);
  if (!isDirectory(project.stat(parentPath(step.path))) || project.hasTwin(step.path)) return;
  const target = hostPath(project.locate(step.path));
  const current = project.stat(step.path);
  const signature = current && signatureOf(current.raw);
  if (step.kind === 'put' && signature === step.staged) {
    if (step.expect === null) unlinkSync(target);
    else renameSync(oldFile(staging, step.slot), target);
  } else if (step.kind === 'rewrite' && isFile(current) && exists(oldFile(staging, step.slot))) {
    const [fresh, old] = [newFile(staging, step.slot), oldFile(staging, step.slot)];
    // It holds part of the new contents or, if a roll-back was cut short too, of the old ones.
    if (isStartOf(target, fresh) || isStartOf(target, old)) rewriteInPlace(target, old);
  } else if (step.kind === 'remove' && !current && exists(oldFile(staging, step.slot))) {
    renameSync(oldFile(staging, step.slot), target);
  } else if (step.kind === 'mkdir' && isDirectory(current) && project.listAll(step.path).length === 0) {
    rmdirSync(target);
  } else if (step.kind === 'rmdir' && !current) {
    makeDirectory(target, step.attributes, step.mode);
  } else if (
    step.kind === 'chmod' &&
    current &&
    signature === step.expect &&
    (current.mode & PERMISSIONS) === step.to
  ) {
    chmodSync(target, step.from);
  }
}
