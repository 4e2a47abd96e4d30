interface Entry<T> {
  readonly file: string;
  readonly version: string | undefined;
  readonly value: Promise<T>;
  keptUntil: number;
}

/** One costly result for one workspace. Even when it is out of date, it is kept for a multiple of the time that it took. */
export class Cache<T> {
  private entry: Entry<T> | undefined;

  constructor(private readonly restFactor: number) {}

  forget(): void {
    this.entry = undefined;
  }

  /** Without a `version`, the result is out of date at once. */
  get(file: string, version: string | undefined, make: () => Promise<T>): Promise<T> {
    const { entry } = this;
    const isCurrent = version !== undefined && entry?.version === version;
    if (entry?.file === file && (isCurrent || Date.now() < entry.keptUntil)) return entry.value;
    const started = Date.now();
    const fresh = { file, version, value: make(), keptUntil: Infinity };
    fresh.value.then(
      () => {
        fresh.keptUntil = Date.now() + this.restFactor * (Date.now() - started);
      },
      () => this.entry === fresh && this.forget(),
    );
    this.entry = fresh;
    return fresh.value;
  }
}
