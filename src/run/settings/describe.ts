import prettyBytes from 'pretty-bytes';
import { shortList } from '../../base/errors.js';
import { keysOf, type SettingKey, type Settings } from './layers.js';

const ENTRIES_NAMED = 3;
const BUILT_IN: Settings = { mode: 'fuse', defaultAllows: true, follow: false, update: true };

/** A few words for each setting that differs from what a run has anyway. No variable's value is among them. */
export function describeSettings(settings: Settings, isChannel: boolean): string[] {
  // Beside a list of hosts, the network says whether the other hosts are open.
  const usual: Settings = { ...BUILT_IN, net: isChannel || settings.allowHosts?.length ? 'none' : 'proxy' };
  return keysOf(settings).flatMap((key) => {
    const text = settings[key] === usual[key] ? '' : describeValue(key, settings[key]);
    return text === '' ? [] : `${key} ${text}`;
  });
}

function describeValue(key: SettingKey, value: Settings[SettingKey]): string {
  if (key === 'memory') return prettyBytes(value as number, { binary: true });
  if (typeof value !== 'object') return String(value);
  return shortList(Array.isArray(value) ? value.map(String) : Object.keys(value), ENTRIES_NAMED);
}
