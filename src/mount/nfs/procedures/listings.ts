import { encodeName } from '../../../base/names.js';
import { FIRST_COOKIE, type ListedName } from '../../../fs/directory-pager.js';
import type { Ino } from '../../../fs/vfs.js';
import * as decode from '../arguments.js';
import { may, R_OK, X_OK } from '../permissions.js';
import { Nfs, NfsError, Status } from '../protocol.js';
import { ATTR_SIZE, type Found, putOptionalAttr } from '../results.js';
import { padded } from '../xdr.js';
import { ATTR, type Handler, type Procedure, procedure } from './procedure.js';

/** The status, the directory's attributes, the cookie verifier, the end of the list and `eof`. */
const FRAME_SIZE = 4 + 4 + ATTR_SIZE + 8 + 4 + 4;
/** An entry's marker, file id, name length and cookie. */
const ENTRY_SIZE = 4 + 8 + 4 + 8;
const DOTS: readonly ListedName[] = [
  { name: '.', cookie: FIRST_COOKIE - 2 },
  { name: '..', cookie: FIRST_COOKIE - 1 },
];

interface Listed {
  readonly ino: Ino;
  readonly name: Uint8Array;
  readonly cookie: number;
  readonly found: Found | undefined;
}

const plusSize = (found: Found | undefined): number => 8 + (found ? ATTR_SIZE + 4 + padded(found.handle.length) : 0);

function* withDots(cookie: number, names: Iterable<ListedName>): Generator<ListedName> {
  yield* DOTS.filter((dot) => dot.cookie > cookie);
  yield* names;
}

const listing =
  (isPlus: boolean): Handler<decode.Listing> =>
  async ({ session, caller }, given, reply) => {
    const { directory, page, isLast } = await session.read(caller, async (operation) => {
      const directory = await operation.directory(given.directory, R_OK);
      // A handle is as good as a lookup, which needs the right to search.
      const givesHandles = isPlus && may(caller, directory, X_OK);
      const pager = await session.pagerFor(directory.ino);
      const names = await pager.after(operation.vfs, caller, directory.ino, given.cookie);
      const page: Listed[] = [];
      let [nameRoom, room] = [given.nameBytes, given.replyBytes - FRAME_SIZE];
      for (const listed of withDots(given.cookie, names)) {
        const attr = await operation.child(directory, listed.name);
        if (!attr) continue;
        const [name, found] = [encodeName(listed.name), givesHandles ? await operation.found(attr) : undefined];
        const size = ENTRY_SIZE + padded(name.length);
        nameRoom -= size;
        room -= size + (isPlus ? plusSize(found) : 0);
        if (room < 0 && page.length === 0) throw new NfsError('TOOSMALL');
        if (room < 0 || (nameRoom < 0 && page.length > 0)) return { directory, page, isLast: false };
        page.push({ ino: attr.ino, name, cookie: listed.cookie, found });
      }
      return { directory, page, isLast: true };
    });
    putOptionalAttr(reply.u32(Status.OK), directory);
    reply.u64(0);
    for (const { ino, name, cookie, found } of page) {
      reply.bool(true).u64(ino).opaque(name).u64(cookie);
      if (found) {
        putOptionalAttr(reply, found.attr);
        reply.bool(true).opaque(found.handle);
      } else if (isPlus) {
        reply.bool(false).bool(false);
      }
    }
    reply.bool(false).bool(isLast);
  };

export const LISTING_PROCEDURES: Record<number, Procedure> = {
  [Nfs.READDIR]: procedure(decode.readdir, listing(false), ATTR),
  [Nfs.READDIRPLUS]: procedure(decode.readdirplus, listing(true), ATTR),
};
