// Reads one settings file. Import it only if there is one: the schema library takes long to load.
import { createHash } from 'node:crypto';
import { dirname } from 'node:path';
import { SluiceError } from '../../base/errors.js';
import type { Policy } from '../../fs/policy/policy.js';
import { realPathOfFuture } from '../../platform/real-path.js';
import { resolveWritten } from '../../platform/written-path.js';
import { KEY_VARIABLES } from '../../workspace/key.js';
import { type DocumentKind, readDocument } from '../../workspace/policy/document.js';
import { POLICY_FILE } from '../../workspace/policy/file.js';
import {
  describeMisfit,
  type JsonDocument,
  type JsonPath,
  parsePolicyDocument,
  placesIn,
} from '../../workspace/policy/input.js';
import { parseSize } from '../../workspace/policy/quantities.js';
import { HostRules } from '../network/hosts.js';
import { type Layer, PATH_KEYS, pick, SETTING_KEYS } from './layers.js';
import { SETTINGS_IN_FILE } from './schema.js';

const SETTINGS_FILE: DocumentKind = {
  code: 'bad-settings',
  name: 'settings file',
  holds: 'settings',
  mayBePipe: false,
};

export interface SettingsFile {
  readonly path: string;
  readonly layer: Layer;
  readonly policy: Policy | undefined;
  /** Of all that gives the file its meaning: its text, its policy file's, and where its paths lead. */
  readonly digest: string;
}

export function readSettingsFile(file: string): SettingsFile {
  const document = readDocument(file, SETTINGS_FILE);
  const place = placesIn(document);
  const { data: written, error } = SETTINGS_IN_FILE.safeParse(document.value);
  if (error) throw new SluiceError(SETTINGS_FILE.code, describeMisfit(error, place));
  const at = <T>(path: JsonPath, work: () => T): T => {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof SluiceError)) throw error;
      throw new SluiceError(SETTINGS_FILE.code, `${place(path)}: ${error.message}`, ...error.remedies);
    }
  };
  const locate = (path: string): string => resolveWritten(path, dirname(file));

  const { net, allowHosts, env = {}, memory, policy } = written;
  for (const [index, host] of (allowHosts ?? []).entries()) at(['allowHosts', index], () => checkHost(host, net));
  for (const name of Object.keys(env)) at(['env', name], () => checkVariable(name));
  const layer = pick<Layer>(
    {
      ...written,
      // A list of the only hosts that is empty must not leave all of them open.
      net: net ?? (allowHosts?.length === 0 ? 'none' : undefined),
      allow: written.allow?.map(locate),
      read: written.read?.map(locate),
      memory: memory === undefined ? undefined : at(['memory'], () => parseSize(memory, 'the size')),
    },
    SETTING_KEYS,
  );

  const policyFile =
    typeof policy === 'string'
      ? at(['policy'], () => readDocument(locate(policy), { ...POLICY_FILE, mayBePipe: false }))
      : undefined;
  const inPlace: JsonDocument = { value: policy, place: (path) => document.place(['policy', ...path]) };
  const destinations = PATH_KEYS.map((key) => layer[key]?.map(realPathOfFuture));
  return {
    path: file,
    layer,
    policy: policy === undefined ? undefined : parsePolicyDocument(policyFile ?? inPlace),
    digest: createHash('sha256')
      .update(JSON.stringify([document.text, policyFile?.text, destinations]))
      .digest('hex'),
  };
}

function checkHost(host: string, net: Layer['net']): void {
  if (net === 'host') {
    throw new SluiceError('usage', "a list of hosts can't hold on the host's network.", 'Leave out "net": "host".');
  }
  new HostRules([host], false);
}

function checkVariable(name: string): void {
  if (!/^[^=\0]+$/.test(name)) throw new SluiceError('usage', "can't be a variable's name.", 'Write "NAME": "value".');
  if (KEY_VARIABLES.includes(name)) {
    throw new SluiceError('usage', "a workspace's key never enters the sandbox.", 'Leave it out.');
  }
}
