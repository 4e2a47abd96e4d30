import { existsSync, lstatSync, readFileSync, renameSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { sleep } from '../../base/clock.js';
import { errorCode, SluiceError } from '../../base/errors.js';
import { OUTSIDE_GIT, parentPath } from '../../base/paths.js';
import { type Project, STAGING_NAME } from '../../fs/overlay/project.js';
import { hostPath } from '../../platform/host-path.js';
import { ApplyLock, JOURNAL_NAME } from '../../workspace/apply-lock.js';
import { flushToDisk } from '../../workspace/host-files.js';
import { type Step, stagingFor, stagingParent, takeStep, undoStep } from './steps.js';

const WAIT_MS = 120_000;

interface Journal {
  /** Ties it to this very directory, so that one which arrived with a clone or an archive is never obeyed. */
  readonly seal: string;
  readonly steps: readonly Step[];
}

/**
 * The staging directory in the project: the new files, the old ones that they displace, and the list of steps.
 * While the list exists, the apply can be rolled back. The directory is also the lock between applies.
 */
export class ApplyJournal {
  readonly directory: string;
  readonly lock: ApplyLock;

  constructor(private readonly project: Project) {
    this.directory = `${project.root}/${STAGING_NAME}`;
    this.lock = new ApplyLock(this.directory);
  }

  /** False if another apply has the project. */
  claim(): boolean {
    return this.lock.claim();
  }

  leave(): void {
    this.lock.leave();
  }

  hasSteps(): boolean {
    return existsSync(this.file(JOURNAL_NAME));
  }

  /** Waits out a live apply, and rolls back a dead one. Resolves to the steps of the latter. */
  async recover(): Promise<readonly Step[]> {
    for (const deadline = Date.now() + WAIT_MS; Date.now() < deadline; await sleep(50)) {
      const state = this.lock.state();
      if (state.is === 'free') return [];
      if (state.is !== 'abandoned' || !this.lock.takeOver(state.holder)) continue;
      try {
        return this.rollBack();
      } finally {
        this.lock.leave();
      }
    }
    throw new SluiceError('EBUSY', 'Another apply is writing to this project.', 'Wait for it to end.');
  }

  exists(): boolean {
    return lstatSync(this.directory, { throwIfNoEntry: false }) !== undefined;
  }

  async execute(steps: readonly Step[], onStep: (done: number) => Promise<void> | void): Promise<void> {
    writeFileSync(this.file('seal'), '');
    const journal: Journal = { seal: this.seal(), steps };
    writeFileSync(this.file('draft'), JSON.stringify(journal));
    flushToDisk([this.file('draft')], this.directory);
    renameSync(this.file('draft'), this.file(JOURNAL_NAME));
    flushToDisk([this.directory, this.project.root], this.directory);
    for (const [done, step] of steps.entries()) {
      takeStep(this.project, step);
      await onStep(done + 1);
    }
    this.flush(steps);
  }

  /** The apply stands from here on. */
  commit(): void {
    rmSync(this.file(JOURNAL_NAME));
  }

  /** Before what was displaced goes, or a power cut could bring back a list whose steps can't be undone. */
  flushCommit(): void {
    flushToDisk([this.directory], this.directory);
  }

  rollBack(): readonly Step[] {
    const text = this.read(JOURNAL_NAME);
    const { seal, steps } = text === undefined ? { seal: undefined, steps: [] } : (JSON.parse(text) as Journal);
    if (seal !== undefined && seal !== this.seal()) {
      throw new SluiceError(
        'foreign-journal',
        `${this.directory} is from an apply that was interrupted in another copy of this project.`,
        'Its old-* files are what that apply displaced. Take what you need, then remove the directory.',
      );
    }
    for (const step of steps.toReversed()) undoStep(this.project, step);
    this.flush(steps);
    if (text !== undefined) {
      this.commit();
      this.flushCommit();
    }
    this.remove();
    return steps;
  }

  remove(): void {
    if (this.project.outsideGit !== undefined) {
      const outside = stagingFor(this.project, OUTSIDE_GIT);
      rmSync(outside, { recursive: true, force: true });
      try {
        rmdirSync(parentPath(outside));
      } catch {
        // It was never made, or another checkout's apply has its files there.
      }
    }
    this.lock.remove();
  }

  private flush(steps: readonly Step[]): void {
    const parents = new Set(steps.map(({ path }) => parentPath(path)));
    const isReadable = (path: string): boolean => ((this.project.stat(path)?.mode ?? 0) & 0o170500) === 0o040500;
    for (const top of new Set([...parents].map(stagingParent))) {
      const directories = [...parents].filter((path) => stagingParent(path) === top && isReadable(path));
      flushToDisk(
        directories.map((path) => hostPath(this.project.locate(path))),
        this.project.locate(top),
      );
    }
  }

  private seal(): string {
    const { ino, birthtimeNs, ctimeNs } = lstatSync(this.file('seal'), { bigint: true, throwIfNoEntry: false }) ?? {};
    return `${ino}:${birthtimeNs}:${ctimeNs}:${ino === undefined ? Math.random() : ''}`;
  }

  private file(name: string): string {
    return `${this.directory}/${name}`;
  }

  private read(name: string): string | undefined {
    try {
      return readFileSync(this.file(name), 'utf8');
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return undefined;
      throw error;
    }
  }
}
