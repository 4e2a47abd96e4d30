import { createHmac } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { readGrant, refusedUrl, signGrant } from '../../../storage/blobs/grants.js';
import { type Identity, unlessSuspended } from '../tenants/admission.js';
import type { Registry } from '../tenants/registry.js';
import type { Link } from './link.js';

export const LINKS = '/v1/links';

/** With these, the holder of a link could pass for one of its maker's runs, or use up its maker's keys. */
const TOKEN_HOLDERS_HEADERS = ['sluice-run', 'idempotency-key'];

export class Links {
  private constructor(
    private readonly registry: Registry,
    private readonly secret: Buffer,
  ) {}

  /** With the gateway's `key`, the registry alone is not enough to sign a link. */
  static async open(registry: Registry, key = ''): Promise<Links> {
    const secret = createHmac('sha256', await registry.secret('links'));
    return new Links(registry, secret.update(Buffer.from(key, 'hex')).digest());
  }

  /** A URL without a host. */
  sign(link: Link): string {
    return `${LINKS}/${encodeURIComponent(link.name)}?${signGrant(this.secret, link)}`;
  }

  async identify({ url = '', method = '', headers }: IncomingMessage, name: string | undefined): Promise<Identity> {
    const link = readGrant<Link>(this.secret, url, method);
    if (name !== link.name) throw refusedUrl('is for another file');
    const principal = await this.registry.tokens.findLive(link.token);
    const record = principal && (await this.registry.findByKey(link.workspace));
    if (!record) throw refusedUrl("has ended with its maker's token or its workspace");
    for (const header of TOKEN_HOLDERS_HEADERS) delete headers[header];
    return { principal: unlessSuspended(principal), record, link };
  }
}
