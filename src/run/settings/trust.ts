import { SluiceError } from '../../base/errors.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import { PROJECT_SETTINGS } from '../../workspace/catalog/project-root.js';
import { type FileKey, readFiles, weigh } from './defaults.js';
import type { SettingsFile } from './file.js';
import { isTrusted, noteTrust } from './trust-records.js';

export interface TrustOptions {
  /** Says what the file would widen, and changes nothing. */
  readonly dryRun?: boolean | undefined;
  /** Asked first, if the file widens anything and is not trusted yet. Only the version that it was shown gets trusted. */
  readonly confirm?: ((request: TrustResult) => boolean | Promise<boolean>) | undefined;
}

export interface TrustResult {
  readonly file: string;
  /** The settings that need trust, by key. A path is given as where it really leads, and no variable's own value is. */
  readonly widening: Readonly<Record<string, unknown>>;
  readonly isTrusted: boolean;
}

/** `project` is a real path. */
export async function trust(project: string, { dryRun, confirm }: TrustOptions): Promise<TrustResult> {
  const [own, theirs] = await readFiles(project);
  if (!theirs) {
    throw new SluiceError(
      'no-settings',
      `${project} has no ${PROJECT_SETTINGS}, so there is nothing to trust.`,
      "Write one there, or name the project's directory.",
    );
  }
  const keys = weigh(theirs, own).widening;
  const widening = Object.fromEntries(keys.map((key) => [key, shownValue(theirs, key)]));
  const request = { file: theirs.path, widening, isTrusted: isTrusted(project, theirs.digest) };
  if (dryRun || request.isTrusted) return request;
  // A record would also cover what the file widens once the person's config is stricter, which nobody was shown.
  if (keys.length === 0 || (confirm && !(await confirm(request)))) return request;
  noteTrust(project, theirs.digest);
  return { ...request, isTrusted: true };
}

function shownValue({ layer, policy }: SettingsFile, key: FileKey): unknown {
  if (key === 'policy') return policy;
  return key === 'allow' || key === 'read' ? layer[key]?.map(realPathOfFuture) : layer[key];
}
