import { SluiceError } from '../../base/errors.js';

export interface Objection {
  readonly path: string;
  /** Reads on from the path: "changed here and in the project (lines 12-14)". */
  readonly reason: string;
}

/** An apply that wrote nothing, because of conflicts or of changes that need trust. */
export class ApplyRefused extends SluiceError {
  constructor(
    readonly conflicts: readonly Objection[],
    readonly untrusted: readonly Objection[],
  ) {
    const [first, ...more] = [...conflicts, ...untrusted];
    const others = more.length > 0 ? ` (and ${more.length} more)` : '';
    super(
      conflicts.length > 0 ? 'conflict' : 'untrusted',
      `${first?.path}${conflicts.length > 0 ? '' : ' needs trust:'} ${first?.reason}${others}. Nothing was applied.`,
    );
  }
}

/** Consent was given for a list of changes, and the list is another by now. */
export const changedSinceShown = (): SluiceError =>
  new SluiceError(
    'changed-meanwhile',
    'The changes are no longer the ones that were shown. Nothing was done.',
    'Let any run in this workspace end, and try again.',
  );

/** An update that changed nothing, because of conflicts. */
export class UpdateRefused extends SluiceError {
  /** @internal Differs whenever the conflicts or either of their sides do. */
  readonly digest: string | undefined;

  constructor(
    readonly conflicts: readonly Objection[],
    digest?: string,
  ) {
    const [first, ...more] = conflicts;
    const others = more.length > 0 ? ` (and ${more.length} more)` : '';
    super('conflict', `${first?.path} ${first?.reason}${others}. Nothing was updated.`);
    this.digest = digest;
  }
}
