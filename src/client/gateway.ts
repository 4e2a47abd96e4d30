import type { PolicyInput } from '../workspace/policy/input.js';
import { type ClientOptions, Transport } from './transport.js';
import { encodeText } from './wire.js';
import { checkedUrl, RemoteWorkspace, type WorkspaceInfo } from './workspace.js';

export interface NewWorkspace {
  readonly id: string;
  /** Such as `'1h'`, or seconds. */
  readonly ttl?: string | number | undefined;
  readonly scope?: 'session' | 'task' | undefined;
  /** As in a policy file. */
  readonly policy?: Omit<PolicyInput, 'decide'> | undefined;
  /** Another workspace, to show at `/shared`. */
  readonly exchange?: string | undefined;
}

export type WorkspaceSummary = Pick<WorkspaceInfo, 'id' | 'createdAt' | 'expiresAt'>;

/** A tenant's workspaces on a gateway. */
export class Gateway {
  readonly #options: ClientOptions;
  private readonly transport: Transport;

  constructor(url: string, options: ClientOptions) {
    this.transport = new Transport(`${checkedUrl(url, /^/, 'http://HOST')}/v1/workspaces`, options);
    this.#options = options;
  }

  async createWorkspace(wanted: NewWorkspace): Promise<RemoteWorkspace> {
    await this.transport.json('POST', '', { json: wanted });
    return this.workspace(wanted.id);
  }

  /** A workspace that exists. Nothing is sent until its first call. */
  workspace(id: string): RemoteWorkspace {
    return new RemoteWorkspace(`${this.transport.base}/${encodeText(id)}`, this.#options);
  }

  /** Sorted by id. */
  async *workspaces(): AsyncGenerator<WorkspaceSummary> {
    for (let after: string | null = ''; after !== null; ) {
      const page: { workspaces: WorkspaceSummary[]; next: string | null } = await this.transport.json('GET', '', {
        query: { after },
      });
      yield* page.workspaces;
      after = page.next;
    }
  }
}
