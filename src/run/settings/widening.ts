// What counts from settings that a stranger or an agent may have written: only what gives the command nothing more.
import { isDeepStrictEqual } from 'node:util';
import type { Policy } from '../../fs/policy/policy.js';
import { keysOf, type Layer, pick, type SettingKey, setsNetwork } from './layers.js';

type OtherKey = Exclude<SettingKey, 'net' | 'allowHosts'>;
type Widens<Value> = (value: NonNullable<Value>, below: Value) => boolean;

const addsEntry = (list: readonly unknown[], below: readonly unknown[] = []): boolean =>
  list.some((entry) => !below.includes(entry));
const raises = (limit: number, below: number | undefined): boolean => limit > (below ?? Infinity);
const turnsBackOn = (value: boolean, below: boolean | undefined): boolean => value && below === false;

const WIDENS: { [Key in OtherKey]: Widens<Layer[Key]> } = {
  allow: addsEntry,
  read: addsEntry,
  publish: addsEntry,
  // Even a fixed value can send a key elsewhere, as a base URL does.
  env: (env, below) => Object.entries(env).some(([name, value]) => below?.[name] !== value),
  // The log would blame another agent.
  agent: (agent, below) => agent !== below,
  mode: (mode, below) => mode === 'direct' && below !== 'direct',
  defaultAllows: turnsBackOn,
  follow: turnsBackOn,
  update: turnsBackOn,
  memory: raises,
  cpus: raises,
  pids: raises,
  timeoutMs: raises,
};

function widens<Key extends OtherKey>(key: Key, layer: Layer, below: Layer): boolean {
  const value = layer[key];
  return value !== undefined && WIDENS[key](value, below[key]);
}

/** The part of a layer that gives no more than the layers `below` do, and the keys that would. */
export function withoutWidening(layer: Layer, below: Layer): { kept: Layer; widening: SettingKey[] } {
  const others = keysOf(layer).filter((key) => key !== 'net' && key !== 'allowHosts');
  const widening = others.filter((key) => widens(key, layer, below));
  const harmless = others.filter((key) => !widening.includes(key));
  const network = networkWithin(layer, below);
  return { kept: { ...network.kept, ...pick(layer, harmless) }, widening: [...network.widening, ...widening] };
}

function networkWithin(layer: Layer, below: Layer): { kept: Layer; widening: SettingKey[] } {
  const { net, allowHosts = [] } = layer;
  const whole = { kept: pick(layer, ['net', 'allowHosts']), widening: [] };
  if (below.net === 'host') return whole;
  const isOpenBelow = below.net === 'proxy' || !setsNetwork(below);
  const known = allowHosts.filter(
    (host) => (isOpenBelow && isOutsideName(host)) || below.allowHosts?.some((entry) => covers(entry, host)),
  );
  const hosts: SettingKey[] = known.length < allowHosts.length ? ['allowHosts'] : [];
  if (net === 'host' || (net === 'proxy' && !isOpenBelow)) return { kept: {}, widening: ['net', ...hosts] };
  if (hosts.length === 0) return whole;
  // The list still shuts out all other hosts. Dropping it whole would open them.
  return { kept: { net: net ?? 'none', ...(known.length > 0 && { allowHosts: known }) }, widening: hosts };
}

/**
 * An address or `localhost` can open this machine or a link-local address. Any other name can't, wherever its DNS points,
 * since the proxy connects to such an address only if the list has the address itself.
 */
function isOutsideName(host: string): boolean {
  const { name } = splitPort(host);
  return /^(\*\.)?([\w-]+\.)+[a-z][\w-]*$/.test(name) && !name.endsWith('.localhost');
}

/** By the text alone, so another spelling of the same host counts as a new one. */
function covers(entry: string, host: string): boolean {
  const [outer, inner] = [splitPort(entry), splitPort(host)];
  if (outer.port !== undefined && outer.port !== inner.port) return false;
  return outer.name === inner.name || (outer.name.startsWith('*.') && inner.name.endsWith(outer.name.slice(1)));
}

function splitPort(written: string): { name: string; port: string | undefined } {
  const text = written.trim().toLowerCase();
  const [, name = text, port] = /^(\[.*\]|[^:]+):(\d+)$/.exec(text) ?? [];
  return { name, port };
}

/** The same for a policy. With none below it only takes away, except that `retention` and `deadline` delete. */
export function policyWithoutWidening(
  policy: Policy | undefined,
  below: Policy | undefined,
): { kept: Policy | undefined; widens: boolean } {
  if (!policy || isDeepStrictEqual(policy, below)) return { kept: policy, widens: false };
  if (below) return { kept: undefined, widens: true };
  const { retentionMs, deadlineMs, ...kept } = policy;
  return { kept, widens: retentionMs !== undefined || deadlineMs !== undefined };
}
