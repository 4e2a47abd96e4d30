// What this person has agreed to. It lies in $SLUICE_HOME, which no sandbox sees and no repository brings along.
import { createHash, createHmac, randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { sluiceHome } from '../../workspace/catalog/home.js';

const KEY_BYTES = 32;

const keyFile = (): string => join(sluiceHome(), 'trust', 'key');
const recordOf = (project: string): string =>
  join(sluiceHome(), 'trust', createHash('sha256').update(project).digest('hex'));

export const isTrusted = (project: string, digest: string): boolean => read(recordOf(project))?.toString() === digest;

/** A project has one record, so an earlier version of its file is no longer trusted. */
export function noteTrust(project: string, digest: string): void {
  changing(() => write(recordOf(project), digest));
}

/** Returns whether there was a record. */
export function dropTrust(project: string): boolean {
  if (!existsSync(recordOf(project))) return false;
  changing(() => rmSync(recordOf(project), { force: true }));
  return true;
}

/** A mark on a value that only this person's Sluice can make. */
export function seal(value: unknown): string {
  return sign(readKey() ?? changing(makeKey), value);
}

export function isSealed(value: unknown, mark: unknown): boolean {
  const key = readKey();
  return key !== undefined && sign(key, value) === mark;
}

const sign = (key: Buffer, value: unknown): string =>
  createHmac('sha256', key).update(JSON.stringify(value)).digest('hex');

/** Anyone could guess a key that a crash has left empty. */
function readKey(): Buffer | undefined {
  const key = read(keyFile());
  return key?.length === KEY_BYTES ? key : undefined;
}

/** Of two first runs at once, both must end up with the same key. */
function makeKey(): Buffer {
  const draft = `${keyFile()}.${randomUUID()}`;
  try {
    write(draft, randomBytes(KEY_BYTES));
    if (existsSync(keyFile()) && !readKey()) rmSync(keyFile(), { force: true });
    linkSync(draft, keyFile());
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  return readFileSync(keyFile());
}

function read(file: string): Buffer | undefined {
  try {
    return readFileSync(file);
  } catch {
    return undefined;
  }
}

function write(file: string, content: string | Buffer): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(file, content, { mode: 0o600 });
}

function changing<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw new SluiceError(
      errorCode(error) ?? 'EIO',
      `Cannot record what you trust (${errorMessage(error)}).`,
      `Check that ${sluiceHome()} has room and may be written, or set SLUICE_HOME.`,
    );
  }
}
