// The defaults for a project's runs: its sluice.json, as far as that counts, over the person's config.

import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import type { Policy } from '../../fs/policy/policy.js';
import { realPath } from '../../platform/real-path.js';
import { configDirectory } from '../../workspace/catalog/home.js';
import { PROJECT_SETTINGS } from '../../workspace/catalog/project-root.js';
import type { SettingsFile } from './file.js';
import { type Layer, type SettingKey, type Settings, stack } from './layers.js';
import { isTrusted } from './trust-records.js';
import { policyWithoutWidening, withoutWidening } from './widening.js';

export type FileKey = SettingKey | 'policy';

export interface Defaults {
  readonly options: Settings;
  readonly policy: Policy | undefined;
  /** The keys of the project's file that are left out, whole or in part, until it is trusted. */
  readonly untrusted: readonly FileKey[];
  /** What counts from each file that exists, the project's first. */
  readonly sources: readonly Source[];
}

export interface Source {
  /** For a message. */
  readonly name: string;
  readonly options: Settings;
  readonly policy: Policy | undefined;
}

/** `project` is a directory on the host. A workspace's own version of sluice.json is never read. */
export async function readDefaults(project: string | undefined): Promise<Defaults> {
  const [own, theirs] = await readFiles(project);
  const sources = own ? [sourceOf(own.path, own)] : [];
  let untrusted: readonly FileKey[] = [];
  if (project !== undefined && theirs) {
    const { widening, ...harmless } = weigh(theirs, own);
    if (!isTrusted(realPath(project) ?? project, theirs.digest)) untrusted = widening;
    sources.unshift(sourceOf(PROJECT_SETTINGS, untrusted.length > 0 ? harmless : theirs));
  }
  return {
    options: stack(...sources.map(({ options }) => options)),
    policy: sources.find(({ policy }) => policy)?.policy,
    untrusted,
    sources,
  };
}

/** The person's file and the project's. */
export function readFiles(project: string | undefined): Promise<[SettingsFile | undefined, SettingsFile | undefined]> {
  return Promise.all([
    readIfThere(join(configDirectory(), 'config.json')),
    project === undefined ? undefined : readIfThere(join(project, PROJECT_SETTINGS)),
  ]);
}

/** What of a project's file counts without trust, and the keys that need it. */
export function weigh(
  theirs: SettingsFile,
  own: SettingsFile | undefined,
): Pick<SettingsFile, 'layer' | 'policy'> & { widening: FileKey[] } {
  const { kept, widening } = withoutWidening(theirs.layer, own?.layer ?? {});
  const policy = policyWithoutWidening(theirs.policy, own?.policy);
  return { layer: kept, policy: policy.kept, widening: policy.widens ? [...widening, 'policy'] : widening };
}

async function readIfThere(file: string): Promise<SettingsFile | undefined> {
  try {
    // A link that leads nowhere is there, and an error: it may have led to strict settings.
    if (!lstatSync(file, { throwIfNoEntry: false })) return undefined;
  } catch {
    // As under another user's $HOME.
    return undefined;
  }
  return (await import('./file.js')).readSettingsFile(file);
}

function sourceOf(name: string, { layer, policy }: Pick<SettingsFile, 'layer' | 'policy'>): Source {
  return { name, options: withOwnVariables(layer), policy };
}

function withOwnVariables({ env, ...others }: Layer): Settings {
  if (!env) return others;
  const variables = Object.entries(env).flatMap(([name, written]) => {
    const value = written === true ? process.env[name] : written;
    return typeof value === 'string' ? [[name, value]] : [];
  });
  return { ...others, env: Object.fromEntries(variables) };
}
