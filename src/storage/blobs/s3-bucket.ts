// Signed requests to one bucket, and S3's ways of saying that they failed.
import { parseXml, XmlElement } from '@rgrove/parse-xml';
import { AwsV4Signer } from 'aws4fetch';
import { sleep } from '../../base/clock.js';
import { errorCode, errorMessage, SluiceError } from '../../base/errors.js';
import { changedWhileCopied, checkKey, noSuchBlob } from './blob-store.js';

const ATTEMPTS = 3;
const RETRY_MS = 100;
const ANSWER_WITHIN_MS = 10_000;
/** Joining and copying take time by size. */
const SLOW_ANSWER_WITHIN_MS = 300_000;
const PASSING_ERRORS = ['InternalError', 'ServiceUnavailable', 'SlowDown', 'RequestTimeout', 'OperationAborted'];
const CURES = new Map([
  ['ExpiredToken', 'Credentials are read at the start. Start the gateway again with fresh ones.'],
  ['RequestTimeTooSkewed', "Set this machine's clock right."],
  ['NotImplemented', 'Use a store that has multipart uploads, with checksums and copies.'],
]);
/** A key can have 1,024 bytes, and `checkKey` allows 800. */
const MAX_PREFIX = 224;

interface Call {
  readonly method: 'GET' | 'HEAD' | 'PUT' | 'POST' | 'DELETE';
  /** Without one, it is a call on the bucket. */
  readonly key?: string;
  readonly query?: Record<string, string>;
  readonly headers?: Record<string, string>;
  readonly body?: string | Uint8Array<ArrayBuffer>;
  readonly isSlow?: boolean;
}

export const childrenOf = (parent: XmlElement, name: string): XmlElement[] =>
  parent.children.filter((child): child is XmlElement => child instanceof XmlElement && child.name === name);

export const textOf = (parent: XmlElement, name: string): string => childrenOf(parent, name)[0]?.text ?? '';

const unreachable = (error: unknown): SluiceError =>
  new SluiceError(
    'EAGAIN',
    `The blob store can't be used just now (${errorCode((error as Error).cause) ?? errorMessage(error)}).`,
    'Check the store and AWS_ENDPOINT_URL, and try again.',
  );

/** A read may be inside a transaction, so a store that falls silent is not waited for. */
export async function* piecesOf(body: ReadableStream<Uint8Array>): AsyncGenerator<Uint8Array> {
  const reader = body.getReader();
  const next = (): ReturnType<typeof reader.read> =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error('it fell silent')), ANSWER_WITHIN_MS);
      reader
        .read()
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
  try {
    for (let piece = await next(); !piece.done; piece = await next()) yield piece.value;
  } catch (error) {
    throw unreachable(error);
  } finally {
    await reader.cancel().catch(() => {});
  }
}

function rootOf(text: string): XmlElement | undefined {
  try {
    // A slow call is kept alive with white space, which may come before the declaration.
    return parseXml(text.trimStart()).root ?? undefined;
  } catch {
    return undefined;
  }
}

function refusal(status: number, error: XmlElement | undefined): SluiceError {
  const code = (error && textOf(error, 'Code')) || `status ${status}`;
  if (status === 507) return new SluiceError('ENOSPC', `The blob store is full (${code}).`, 'Free some space there.');
  if ((status >= 500 && status !== 501) || status === 429 || PASSING_ERRORS.includes(code))
    return unreachable(new Error(code));
  if (code === 'NoSuchKey' || code === 'NoSuchUpload' || code === 'status 404') return noSuchBlob();
  if (code === 'PreconditionFailed' || code === 'InvalidPart') return changedWhileCopied();
  return new SluiceError(
    'EIO',
    `The blob store refused a request (${code}).`,
    CURES.get(code) ??
      'Check that the bucket exists in AWS_REGION, and that AWS_ACCESS_KEY_ID may read, write, list and delete in it.',
  );
}

export class S3Bucket {
  private readonly name: string;
  /** Empty, or ending in `/`. */
  readonly prefix: string;
  private readonly base: string;
  private readonly signing;
  private takesUnsigned: Promise<boolean> | undefined;

  /** Credentials come from `env` alone: no file or metadata service is ever asked. */
  constructor(location: string, env: NodeJS.ProcessEnv) {
    const [, name, path = ''] = /^s3:\/\/([a-z0-9][a-z0-9.-]{1,62})((?:\/[\w-][\w.-]*)*)\/?$/.exec(location) ?? [];
    if (!name)
      throw new SluiceError(
        'usage',
        `${location} does not name a bucket.`,
        'Write s3://BUCKET or s3://BUCKET/PREFIX, with letters, digits, "_", "-" and ".".',
      );
    if (path.length > MAX_PREFIX)
      throw new SluiceError('usage', `A bucket's prefix can have ${MAX_PREFIX - 1} characters.`, 'Shorten it.');
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN: token } = env;
    if (!accessKeyId || !secretAccessKey)
      throw new SluiceError('usage', 'S3 needs credentials.', 'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.');
    const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || 'us-east-1';
    const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL;
    if (endpoint && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint)))
      throw new SluiceError('usage', "The S3 endpoint isn't a URL.", 'Set AWS_ENDPOINT_URL to https://HOST[:PORT].');
    const amazon = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
    if (endpoint) this.base = `${endpoint.replace(/\/+$/, '')}/${name}`;
    // Amazon's certificate doesn't cover a host name with further dots.
    else this.base = name.includes('.') ? `https://${amazon}/${name}` : `https://${name}.${amazon}`;
    // Amazon demands that every x-amz- header is signed.
    if (!endpoint) this.takesUnsigned = Promise.resolve(false);
    this.name = name;
    this.prefix = path && `${path.slice(1)}/`;
    const cache = new Map<string, ArrayBuffer>();
    this.signing = {
      accessKeyId,
      secretAccessKey,
      region,
      service: 's3',
      cache,
      ...(token && { sessionToken: token }),
    };
  }

  /** As `x-amz-copy-source` wants it. */
  source(key: string): string {
    return `/${this.name}/${this.pathOf(key)}`;
  }

  /** Every header is part of the signature. */
  async presign({ query, ...call }: Call, expiresAt: number): Promise<string> {
    const seconds = String(Math.max(1, Math.round((expiresAt - Date.now()) / 1000)));
    const url = this.urlOf({ ...call, query: { ...query, 'X-Amz-Expires': seconds } });
    const signer = new AwsV4Signer({ ...this.signing, ...call, url, signQuery: true, allHeaders: true });
    return (await signer.sign()).url.href;
  }

  /** Whether a client could add x-amz- headers to a signed URL's request. True unless the store is seen to refuse one. */
  takesUnsignedHeaders(): Promise<boolean> {
    this.takesUnsigned ??= this.tryUnsignedHeader().catch(() => {
      this.takesUnsigned = undefined;
      return true;
    });
    return this.takesUnsigned;
  }

  /** The caller reads the body. */
  send(call: Call): Promise<Response> {
    return this.retrying(() => this.attempt(call));
  }

  /** S3 sends its 200 before a join or a copy is done, so an error may yet follow in the body. */
  ask(call: Call): Promise<XmlElement> {
    return this.retrying(async () => {
      const response = await this.attempt(call);
      const root = rootOf(await response.text().catch((error) => Promise.reject(unreachable(error))));
      if (!root) throw unreachable(new Error('its answer was cut short'));
      if (root.name === 'Error') throw refusal(response.status, root);
      return root;
    });
  }

  /** `markers` gives, for each query parameter that says where to go on, the element that holds it. */
  async *pages(call: Call, markers: Record<string, string>): AsyncGenerator<XmlElement> {
    for (let { query } = call; ; ) {
      const page = await this.ask({ ...call, query: { ...query } });
      yield page;
      if (textOf(page, 'IsTruncated') !== 'true') return;
      const next = Object.entries(markers).map(([parameter, element]) => [parameter, textOf(page, element)] as const);
      if (next.every(([parameter, value]) => value === (query?.[parameter] ?? '')))
        throw new SluiceError('EIO', "The blob store's listing does not move on.");
      query = { ...query, ...Object.fromEntries(next) };
    }
  }

  private async tryUnsignedHeader(): Promise<boolean> {
    const query = { 'list-type': '2', prefix: this.prefix, 'max-keys': '1' };
    const url = await this.presign({ method: 'GET', query }, Date.now() + SLOW_ANSWER_WITHIN_MS);
    const statusWith = async (headers: Record<string, string>): Promise<number> => {
      const response = await fetch(url, { headers, signal: AbortSignal.timeout(ANSWER_WITHIN_MS), redirect: 'manual' });
      await response.body?.cancel();
      return response.status;
    };
    const [without, added] = await Promise.all([statusWith({}), statusWith({ 'x-amz-copy-source': this.source('x') })]);
    return !(without === 200 && added === 403);
  }

  private pathOf(key: string): string {
    return this.prefix + checkKey(key).split('/').map(encodeURIComponent).join('/');
  }

  private urlOf({ key, query }: Call): string {
    return `${this.base}/${key === undefined ? '' : this.pathOf(key)}?${new URLSearchParams(query)}`;
  }

  private async attempt(call: Call): Promise<Response> {
    const { url, method, headers } = await new AwsV4Signer({ ...this.signing, ...call, url: this.urlOf(call) }).sign();
    // Sizes and ranges are of the bytes as they are stored, which a proxy that compresses would hide.
    headers.set('accept-encoding', 'identity');
    const patience = new AbortController();
    const timer = setTimeout(
      () => patience.abort(new Error('it does not answer')),
      call.isSlow ? SLOW_ANSWER_WITHIN_MS : ANSWER_WITHIN_MS,
    );
    try {
      const { signal } = patience;
      const response = await fetch(url, { method, headers, body: call.body ?? null, signal, redirect: 'manual' });
      if (response.ok) return response;
      throw refusal(response.status, rootOf(await response.text()));
    } catch (error) {
      throw error instanceof SluiceError ? error : unreachable(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** A failure that was slow to come is not tried again, so that the client hears of it soon. */
  private async retrying<T>(attempt: () => Promise<T>): Promise<T> {
    for (let count = 1, until = Date.now() + ANSWER_WITHIN_MS / 2; ; count++) {
      try {
        return await attempt();
      } catch (error) {
        if (errorCode(error) !== 'EAGAIN' || count === ATTEMPTS || Date.now() > until) throw error;
        await sleep(RETRY_MS * count * (1 + Math.random()));
      }
    }
  }
}
