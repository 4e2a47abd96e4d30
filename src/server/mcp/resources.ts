// Files as resources. They are read as the same agent as the tools use, and are recorded as calls too.
import { isUtf8 } from 'node:buffer';
import {
  ErrorCode,
  type ListResourcesResult,
  McpError,
  type ReadResourceResult,
  type Resource,
} from '@modelcontextprotocol/sdk/types.js';
import { errorCode, SluiceError } from '../../base/errors.js';
import { compareNames, decodeName, encodeName } from '../../base/names.js';
import { childPath, pathParts } from '../../base/paths.js';
import type { DirEntry } from '../../fs/paths/stats.js';
import type { Context } from '../../integrations/tools/definition.js';
import { sliceOf } from '../../integrations/tools/pages.js';
import { failureText, recordedArguments } from '../../integrations/tools/recording.js';
import type { Filesystem } from '../../sdk/workspace-api.js';

const RESOURCES_A_PAGE = 500;
const MAX_RESOURCE_BYTES = 2 ** 20;
/** From the protocol's page on resources. */
const RESOURCE_NOT_FOUND = -32002;
/** Any other failure lies in what was asked. */
const ERROR_CODES: Readonly<Record<string, number>> = {
  ENOENT: RESOURCE_NOT_FOUND,
  ENOTDIR: RESOURCE_NOT_FOUND,
  ...Object.fromEntries(
    ['EAGAIN', 'EBUSY', 'EDQUOT', 'EIO', 'ENOSPC', 'ESTALE', 'damaged'].map((code) => [code, ErrorCode.InternalError]),
  ),
};
const SCHEME = 'file://';

/** By bytes, since a name need not be UTF-8. */
function uriOf(path: string): string {
  const bytes = Buffer.from(encodeName(path)).toString('latin1');
  return (
    SCHEME + bytes.replace(/[^\w./~-]/g, (byte) => `%${Buffer.from(byte, 'latin1').toString('hex').toUpperCase()}`)
  );
}

function pathOf(uri: string): string {
  if (!uri.startsWith(`${SCHEME}/`))
    throw new SluiceError('EINVAL', "That is not one of this workspace's URIs.", 'They look like file:///src/a.ts.');
  const escaped = Buffer.from(uri.slice(SCHEME.length)).toString('latin1');
  const bytes = escaped.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return decodeName(Buffer.from(bytes, 'latin1'));
}

function skipUnlistable(error: unknown): DirEntry[] {
  if (['EACCES', 'ENAMETOOLONG', 'ENOENT', 'ENOTDIR'].includes(errorCode(error) ?? '')) return [];
  throw error;
}

/** The files that sort after the one at the names `after`. It doesn't enter the directories of earlier pages. */
async function* filesAfter(fs: Filesystem, after: readonly string[]): AsyncGenerator<Resource> {
  // `level` is how many of those names lead to a directory, if it is on the way.
  const waiting: { path: string; size?: number; level?: number | undefined }[] = [{ path: '/', level: 0 }];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { path, size, level } = next;
    if (size !== undefined) {
      yield { uri: uriOf(path), name: path.slice(1).toWellFormed(), size };
      continue;
    }
    const passed = level === undefined ? undefined : after[level];
    const listing = fs.readdirPlus(path);
    for (const { name, stats } of (await (path === '/' ? listing : listing.catch(skipUnlistable))).toReversed()) {
      const order = passed === undefined ? 1 : compareNames(name, passed);
      if (order >= 0 && stats.isDirectory())
        waiting.push({ path: childPath(path, name), level: order === 0 ? (level as number) + 1 : undefined });
      if (order > 0 && stats.isFile()) waiting.push({ path: childPath(path, name), size: stats.size });
    }
  }
}

async function recorded<T>({ agent }: Context, name: string, args: object, work: () => Promise<T>): Promise<T> {
  try {
    return await agent.tools.wrap(name, work, { parameters: recordedArguments(args), summarize: () => undefined });
  } catch (error) {
    throw new McpError(ERROR_CODES[errorCode(error) ?? 'EIO'] ?? ErrorCode.InvalidParams, failureText(error));
  }
}

/** A cursor is the last URI of the page before, so files that come and go make no other file repeat or vanish. */
export function listResources(context: Context, cursor: string | undefined): Promise<ListResourcesResult> {
  return recorded(context, 'resources/list', { cursor }, async () => {
    const resources: Resource[] = [];
    for await (const resource of filesAfter(context.agent.fs, cursor ? pathParts(pathOf(cursor)) : [])) {
      if (resources.length === RESOURCES_A_PAGE) return { resources, nextCursor: resources.at(-1)?.uri };
      resources.push(resource);
    }
    return { resources };
  });
}

export function readResource(context: Context, uri: string): Promise<ReadResourceResult> {
  return recorded(context, 'resources/read', { uri }, async () => {
    const pieces = context.agent.fs.readStream(context.locate(pathOf(uri)), { end: MAX_RESOURCE_BYTES });
    const bytes = await sliceOf(pieces, 0, MAX_RESOURCE_BYTES + 1);
    if (bytes.length > MAX_RESOURCE_BYTES)
      throw new SluiceError('EFBIG', 'The file is over 1 MiB.', 'Read it in parts, with the tool read_file.');
    const content =
      isUtf8(bytes) && !bytes.includes(0)
        ? { mimeType: 'text/plain', text: bytes.toString() }
        : { mimeType: 'application/octet-stream', blob: bytes.toString('base64') };
    return { contents: [{ uri, ...content }] };
  });
}
