import { invalidArgument } from '../base/errors.js';
import { type SubscriptionOptions, subscribe } from './subscription.js';
import { checkTypes, type TenantEvent, type TenantEventType } from './tenant-events.js';
import { type Period, Tenants, type Usage } from './tenants.js';
import { type ClientOptions, Transport } from './transport.js';
import { Webhooks } from './webhooks.js';
import { encodeText } from './wire.js';
import { checkedUrl, RemoteWorkspace } from './workspace.js';
import type { NewWorkspace, WorkspaceSummary } from './workspace-terms.js';

export interface WorkspaceFilter {
  /** All must hold. `true` stands for any value. */
  readonly labels?: Readonly<Record<string, string | true>> | undefined;
}

/** A value that is undefined by mistake must not list other users' workspaces. */
function labelQuery([name, value]: [string, string | true]): string {
  if (name.includes('=') || (value !== true && typeof value !== 'string'))
    throw invalidArgument(`The label ${name} needs a name without "=", and a string or true as its value.`);
  return value === true ? name : `${name}=${value}`;
}

/** A gateway, as a tenant sees it. With an admin's token, only `tenants` works. */
export class Gateway {
  readonly webhooks: Webhooks;
  readonly tenants: Tenants;
  readonly #options: ClientOptions;
  private readonly transport: Transport;

  constructor(url: string, options: ClientOptions) {
    this.transport = new Transport(`${checkedUrl(url, /^/, 'http://HOST')}/v1`, options);
    this.#options = options;
    this.webhooks = new Webhooks(this.transport);
    this.tenants = new Tenants(this.transport);
  }

  async createWorkspace(wanted: NewWorkspace): Promise<RemoteWorkspace> {
    await this.transport.json('POST', '/workspaces', { json: wanted });
    return this.workspace(wanted.id);
  }

  /** A workspace that exists. Nothing is sent until its first call. */
  workspace(id: string): RemoteWorkspace {
    return new RemoteWorkspace(`${this.transport.base}/workspaces/${encodeText(id)}`, this.#options);
  }

  /** Sorted by id. */
  async *workspaces(filter: WorkspaceFilter = {}): AsyncGenerator<WorkspaceSummary> {
    yield* this.transport.paged('/workspaces', 'workspaces', {
      label: Object.entries(filter.labels ?? {}).map(labelQuery),
    });
  }

  usage({ since, until }: Period = {}): Promise<Usage> {
    return this.transport.json('GET', '/usage', { query: { since, until } });
  }

  /** What happens in all of the tenant's workspaces. After a break it reconnects, and misses nothing. */
  events<Type extends TenantEventType = TenantEventType>(
    options: SubscriptionOptions & { readonly types?: readonly Type[] | undefined } = {},
  ): AsyncIterable<TenantEvent<Type>> {
    checkTypes(options.types);
    return subscribe(this.transport, { type: options.types }, options);
  }
}
