// Finds the models' keys and base URLs in an agent's settings, and gives each its stand-in.
import type { ModelKeys } from '../models/keys.js';
import { PROVIDERS, type Provider, providerNamed, providerOfKey } from '../models/providers.js';
import { isRecord } from '../secrets/scrub.js';

const BASE_URL = /^base_?url$/i;
/** A key of the provider that the object around it is about. */
const KEY = /^(key|apiKey|primaryApiKey|experimental_bearer_token)$/;
const REFERENCE = /^(?:\$\{?|\{env:)(\w+)\}?$/;

/** `usual` is the agent's own provider. */
export function shield(value: unknown, keys: ModelKeys, usual: Provider | undefined, path: string[] = []): unknown {
  // Claude Code lists the keys that the person has approved, each by its end.
  if (Array.isArray(value) && path.some((name) => /ApiKey/.test(name)))
    return value.flatMap((ending) => keys.standInEnding(String(ending)) ?? []);
  if (!isRecord(value)) return value;
  const owner = providerOf(value, path, usual);
  const entries = Object.entries(value).map(([name, item]) => [
    name,
    typeof item === 'string' ? shieldField(name, item, keys, owner) : shield(item, keys, usual, [...path, name]),
  ]);
  return Object.fromEntries(entries);
}

export function shieldField(name: string, text: string, keys: ModelKeys, owner?: Provider): string {
  const keyOf = keys.providerOfKey(name) ?? (KEY.test(name) ? owner : undefined);
  if (keyOf) return text === '' || /^[${]/.test(text) ? text : keys.standIn(keyOf, text);
  const baseOf = BASE_URL.test(name)
    ? owner
    : PROVIDERS.find(({ baseVariables }) => baseVariables?.includes(name.toUpperCase()));
  return (baseOf && keys.route(baseOf, text)) ?? text;
}

function providerOf(
  object: Record<string, unknown>,
  path: string[],
  usual: Provider | undefined,
): Provider | undefined {
  if (path.length === 0) return usual;
  const named = path.map(providerNamed).find((provider) => provider !== undefined);
  const isModel =
    path.some((name) => /provider/i.test(name)) && Object.keys(object).some((name) => BASE_URL.test(name));
  if (!isModel) return named;
  // A provider that the person has added has its own key, which may go to its base URL alone.
  const variable = typeof object.env_key === 'string' ? object.env_key : REFERENCE.exec(String(object.apiKey))?.[1];
  if (variable !== undefined) return providerOfKey(variable) ?? { name: variable, keyVariables: [variable] };
  const hasOwnKey = Object.keys(object).some((name) => KEY.test(name));
  return named ?? (!hasOwnKey && usual ? usual : { name: path.join('.'), keyVariables: [] });
}
