// A run's settings come in layers: flags, what the workspace remembers, the project's file and the person's.
import type { RunOptions } from '../options.js';

export const REMEMBERED_KEYS = [
  'net',
  'allowHosts',
  'publish',
  'allow',
  'read',
  'defaultAllows',
  'memory',
  'cpus',
  'pids',
  'timeoutMs',
] as const;
export const SETTING_KEYS = [...REMEMBERED_KEYS, 'env', 'mode', 'agent', 'follow', 'update'] as const;
export const PATH_KEYS = ['allow', 'read'] as const;

export type SettingKey = (typeof SETTING_KEYS)[number];
export type Remembered = Pick<RunOptions, (typeof REMEMBERED_KEYS)[number]>;
export type Settings = Pick<RunOptions, SettingKey>;

/** Settings in which a variable may still be `true`, for the person's own value. */
export type Layer = Omit<Settings, 'env'> & { readonly env?: Record<string, string | true> | undefined };

const isNetworkKey = (key: SettingKey): boolean => key === 'net' || key === 'allowHosts';

export const setsNetwork = ({ net, allowHosts }: Layer): boolean => net !== undefined || Boolean(allowHosts?.length);

/** Whether a layer leaves the lower ones no say in a key. `net` and `allowHosts` only mean something together. */
export const decides = (layer: Layer, key: SettingKey): boolean =>
  isNetworkKey(key) ? setsNetwork(layer) : key !== 'env' && layer[key] !== undefined;

/** Only those keys, and only if they are set. */
export function pick<From extends Layer>(layer: From, keys: readonly SettingKey[]): From {
  return Object.fromEntries(keys.flatMap((key) => (layer[key] === undefined ? [] : [[key, layer[key]]]))) as From;
}

export const keysOf = (layer: Layer): SettingKey[] => SETTING_KEYS.filter((key) => layer[key] !== undefined);

/** Joins layers, of which the first counts most. */
export function stack<From extends Layer>(...layers: From[]): From {
  const env = Object.assign({}, ...layers.map((layer) => layer.env).reverse()) as object;
  const decided = SETTING_KEYS.map((key) => pick(layers.find((layer) => decides(layer, key)) ?? {}, [key]));
  return Object.assign({}, ...decided, Object.keys(env).length > 0 && { env }) as From;
}
