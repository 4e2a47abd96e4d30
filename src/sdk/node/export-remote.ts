// An export of a gateway's workspace: the gateway lists it, and the files are downloaded one by one.

import { isPossibleName } from '../../base/names.js';
import { childPath } from '../../base/paths.js';
import { badAnswer } from '../../client/wire.js';
import type { RemoteWorkspace } from '../../client/workspace.js';
import { Export, type ExportOptions, type ExportResult, nameOf } from './export.js';
import {
  type ExportItem,
  type ExportListing,
  type ExportSource,
  ITEM_TYPES,
  ONE_READ_BYTES,
  WITHOUT_SET_ID,
} from './export-source.js';

/** So many small files are on their way at once, or each would cost a round trip. */
const FILES_AHEAD = 8;

type WireItem = Omit<ExportItem, 'mtime'> & { readonly mtime: string };
type WireListing = Omit<ExportListing, 'items'> & { readonly items: WireItem[]; readonly snapshot?: number };

export async function exportRemote(
  workspace: RemoteWorkspace,
  destination: string | NodeJS.WritableStream,
  options: ExportOptions,
): Promise<ExportResult> {
  const ended = new AbortController();
  const signal = options.signal ? AbortSignal.any([options.signal, ended.signal]) : ended.signal;
  const source = new GatewaySource(workspace, nameOf(destination), { ...options, signal });
  return new Export(source, options.signal).to(destination).finally(() => ended.abort());
}

class GatewaySource implements ExportSource {
  private snapshot: number | undefined;
  private unfetched: Iterator<ExportItem, undefined> = [].values();
  private readonly fetched = new Map<ExportItem, Promise<Uint8Array[]>>();

  constructor(
    private readonly workspace: RemoteWorkspace,
    private readonly destination: string,
    private readonly options: ExportOptions,
  ) {}

  async list(): Promise<ExportListing> {
    const { at, partial, signal } = this.options;
    const json = { at, partial, destination: this.destination };
    const answer = await this.workspace.routes.transport.json<WireListing>('POST', '/exports', { json, signal });
    const items = checked(answer.items);
    this.snapshot = answer.snapshot;
    this.unfetched = items.filter(({ size }) => size > 0 && size <= ONE_READ_BYTES).values();
    return { items, skipped: answer.skipped, damaged: answer.damaged };
  }

  async *read(item: ExportItem): AsyncGenerator<Uint8Array> {
    while (this.fetched.size < FILES_AHEAD) {
      const { value: next } = this.unfetched.next();
      if (!next) break;
      const pieces = this.gather(next);
      // A failure is reported when that file's turn comes.
      pieces.catch(() => {});
      this.fetched.set(next, pieces);
    }
    const pieces = this.fetched.get(item);
    this.fetched.delete(item);
    yield* pieces ? await pieces : this.download(item);
  }

  private async gather(item: ExportItem): Promise<Uint8Array[]> {
    const pieces: Uint8Array[] = [];
    for await (const piece of this.download(item)) pieces.push(piece);
    return pieces;
  }

  private download({ path, size }: ExportItem): AsyncIterable<Uint8Array> {
    return this.workspace.review.read(path, size, { snapshot: this.snapshot, signal: this.options.signal });
  }
}

/** The server is trusted no more than an agent: each name must lie in a directory that the export itself makes. */
function checked(listed: readonly WireItem[]): ExportItem[] {
  const types = new Map<string, ExportItem['type']>();
  const items = (Array.isArray(listed) ? listed : []).map(({ path, type, mode, mtime, size, target }: WireItem, at) => {
    const cut = String(path).lastIndexOf('/');
    const [parent, name] = [String(path).slice(0, cut) || '/', String(path).slice(cut + 1)];
    const isPlaced =
      at === 0
        ? path === '/' && type === 'Directory'
        : types.get(parent) === 'Directory' && isPossibleName(name) && path === childPath(parent, name);
    const isLinked = type === 'Link' ? types.get(target) === 'File' : typeof target === 'string';
    const isSized = type === 'File' ? Number.isSafeInteger(size) && size >= 0 : size === 0;
    if (!isPlaced || !isLinked || !isSized || types.has(path) || !ITEM_TYPES.includes(type))
      throw badAnswer('lists an entry that no workspace can have');
    types.set(path, type);
    return { path, type, mode: mode & WITHOUT_SET_ID, mtime: new Date(mtime), size, target };
  });
  if (items.length === 0) throw badAnswer('lists no workspace');
  return items;
}
