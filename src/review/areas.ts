import { ancestorsOf } from '../base/paths.js';

/** Chosen files and directories. A question costs a path's depth, however many were chosen. */
export class Areas {
  readonly #paths: ReadonlySet<string>;
  readonly #above: ReadonlySet<string>;

  constructor(paths: readonly string[]) {
    this.#paths = new Set(paths);
    this.#above = new Set(paths.flatMap((path) => ['/', ...ancestorsOf(path)]));
  }

  holds(path: string): boolean {
    if (this.#paths.has('/') || this.#paths.has(path)) return true;
    for (const above of ancestorsOf(path)) if (this.#paths.has(above)) return true;
    return false;
  }

  /** Whether a path is in an area or on the way to one. */
  touches(path: string): boolean {
    return this.#above.has(path) || this.holds(path);
  }
}
