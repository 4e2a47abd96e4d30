import { createHash } from 'node:crypto';
import { PROVIDERS, type Provider } from './providers.js';

const ENDING_LENGTH = 20;
const STAND_IN = /(?:sk-(?:ant-)?)?sluice-[\da-f]{32}/g;

/** A base URL of the person's, and the provider whose keys may go there. */
interface Route {
  readonly base: URL;
  readonly provider: string;
}

export const holdsStandIn = (text: string): boolean => text.search(STAND_IN) >= 0;
export const isStandIn = (text: string): boolean => text.search(STAND_IN) === 0;

/** Keeps models' API keys out of a sandbox. It gets stand-ins, and base URLs that lead to the broker. */
export class ModelKeys {
  /** The broker's address in the sandbox. Absent without a network. */
  origin: string | undefined;
  readonly #keys = new Map<string, { key: string; provider: string }>();
  readonly #routes = new Map<string, Route>();
  readonly #providers = new Map(PROVIDERS.map((provider) => [provider.name, provider]));

  /** `given` are the variables that the person passes by name, over those of this process. */
  constructor(readonly given: Readonly<Record<string, string>> = {}) {}

  /** The same in every run, since agents remember which keys the person has approved. */
  standIn(provider: Provider, key: string): string {
    if (isStandIn(key)) return key;
    const standIn = `${provider.keyPrefix ?? ''}sluice-${digest(`${provider.name} ${key}`).slice(0, 32)}`;
    this.#keys.set(standIn, { key: key.trim(), provider: provider.name });
    return standIn;
  }

  /** For the last characters of a key, as many of its stand-in's. */
  standInEnding(ending: string): string | undefined {
    const [standIn] = [...this.#keys].find(([, { key }]) => key.slice(-ENDING_LENGTH) === ending) ?? [];
    return standIn?.slice(-ENDING_LENGTH);
  }

  /** What the sandbox gets in place of a base URL. Nothing if the broker can't serve it. */
  route(provider: Provider, written: string): string | undefined {
    if (this.origin === undefined || !/^https?:\/\//i.test(written) || !URL.canParse(written)) return undefined;
    const base = new URL(written);
    const id = digest(`${provider.name} ${base.href}`).slice(0, 16);
    this.#routes.set(id, { base, provider: provider.name });
    if (!this.#providers.has(provider.name)) this.#providers.set(provider.name, provider);
    return `${this.origin}/${id}${base.pathname === '/' ? '' : base.pathname}${base.search}`;
  }

  /** Where the person's keys for a provider go, unless an agent's own settings say otherwise. */
  usualRoute(provider: Provider): string | undefined {
    const base =
      provider.baseVariables?.map((name) => this.given[name] ?? process.env[name]).find(Boolean) ??
      provider.defaultBase;
    return base === undefined ? undefined : this.route(provider, base);
  }

  /** Also one that an agent's settings have added. */
  providerOfKey(variable: string): Provider | undefined {
    return [...this.#providers.values()].find(({ keyVariables }) => keyVariables.includes(variable));
  }

  hasKeyFor({ name }: Provider): boolean {
    return [...this.#keys.values()].some(({ provider }) => provider === name);
  }

  /** What replaces the keys and base URLs in the person's environment. Ask once the agent's settings are shielded. */
  variables(): Record<string, string> {
    const [variables, { given }]: [Record<string, string>, ModelKeys] = [{}, this];
    if (this.origin === undefined) return variables;
    for (const provider of this.#providers.values()) {
      for (const name of provider.keyVariables) {
        const key = name in given ? undefined : process.env[name];
        if (key) variables[name] = this.standIn(provider, key);
      }
      const hasKey = this.hasKeyFor(provider);
      for (const [index, name] of (provider.baseVariables ?? []).entries()) {
        // Without a key to add, one that is given by name may be a server of the command's own.
        const base = name in given ? hasKey && given[name] : process.env[name];
        const route = base ? this.route(provider, base) : hasKey && index === 0 && this.usualRoute(provider);
        if (route) variables[name] = route;
      }
    }
    return variables;
  }

  routeNamed(id: string): Route | undefined {
    return this.#routes.get(id);
  }

  /** Puts the real keys in place of their stand-ins: those of one provider, or of all. */
  reveal(text: string, onlyOf?: string): string {
    return text.replace(STAND_IN, (standIn) => {
      const found = this.#keys.get(standIn);
      return found && (onlyOf ?? found.provider) === found.provider ? found.key : standIn;
    });
  }
}

const digest = (text: string): string => createHash('sha256').update(`sluice ${text}`).digest('hex');
