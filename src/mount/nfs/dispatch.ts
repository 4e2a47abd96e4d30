import { errorCode, FsError } from '../../base/errors.js';
import type { Peer } from './peer.js';
import { ATTRIBUTE_PROCEDURES } from './procedures/attributes.js';
import { FILE_PROCEDURES } from './procedures/files.js';
import { LISTING_PROCEDURES } from './procedures/listings.js';
import { MOUNT_PROCEDURES, NO_OPERATION } from './procedures/mount.js';
import { NAME_PROCEDURES } from './procedures/names.js';
import type { Procedure } from './procedures/procedure.js';
import { MAX_TRANSFER, MOUNT_PROGRAM, Mount, NFS_PROGRAM, Nfs, Status, VERSION } from './protocol.js';
import { ReplyCache } from './reply-cache.js';
import { Accepted, accept, type Credentials, denyFlavor, denyVersion, RPC_VERSION, type RpcCall, seal } from './rpc.js';
import type { Session } from './session.js';
import { Malformed } from './xdr.js';

/** JUKEBOX has the client try again later. At any other failure, the client drops its cached writes. */
const STATUSES: Record<string, number | undefined> = { ...Status, EBUSY: Status.JUKEBOX, EMFILE: Status.JUKEBOX };
const LONG_REPLIES: readonly number[] = [Nfs.READ, Nfs.READDIR, Nfs.READDIRPLUS];

/** Linux also asks for NFSACL, and does without it. */
const PROGRAMS: Record<number, Record<number, Procedure | undefined> | undefined> = {
  [MOUNT_PROGRAM]: MOUNT_PROCEDURES,
  [NFS_PROGRAM]: {
    [Nfs.NULL]: NO_OPERATION,
    ...ATTRIBUTE_PROCEDURES,
    ...NAME_PROCEDURES,
    ...LISTING_PROCEDURES,
    ...FILE_PROCEDURES,
  },
};

/** About how much memory the reply may take. */
export const replyBound = ({ procedure }: RpcCall): number => (LONG_REPLIES.includes(procedure) ? MAX_TRANSFER : 0);

/** Leads each call to its procedure. */
export class Dispatcher {
  private readonly replies = new ReplyCache();

  constructor(private readonly session: Session) {}

  /** Resolves to the reply's record. Rejects only with `Malformed`, for arguments that can't be decoded. */
  async answer(peer: Peer, call: RpcCall): Promise<Buffer> {
    const { credentials } = call;
    if (call.rpcVersion !== RPC_VERSION) return seal(denyVersion(call));
    if (!credentials) return seal(denyFlavor(call));
    const program = PROGRAMS[call.program];
    if (!program) return seal(accept(call, Accepted.PROG_UNAVAIL));
    if (call.version !== VERSION) return seal(accept(call, Accepted.PROG_MISMATCH).u32(VERSION).u32(VERSION));
    const procedure = program[call.procedure];
    if (!procedure) return seal(accept(call, Accepted.PROC_UNAVAIL));
    const run = (): Promise<Buffer> => this.run(procedure, call, credentials, peer);
    return procedure.runsOnce ? this.replies.once(peer.address, call, run) : run();
  }

  private async run(procedure: Procedure, call: RpcCall, credentials: Credentials, { users }: Peer): Promise<Buffer> {
    const { session } = this;
    const reply = accept(call, Accepted.SUCCESS);
    const start = reply.length;
    try {
      const isMount = procedure === MOUNT_PROCEDURES[Mount.MNT];
      const isGuarded = isMount || (call.program === NFS_PROGRAM && procedure !== NO_OPERATION);
      if (isGuarded && users?.includes(credentials.uid) === false) throw new FsError('EACCES');
      if (isMount && session.options.isMountable?.() === false) throw new FsError('EACCES');
      await procedure.prepare(call.body)({ session, caller: session.callerFor(credentials) }, reply);
    } catch (error) {
      if (error instanceof Malformed) throw error;
      session.noteFailure(error);
      reply.length = start;
      reply.u32(STATUSES[errorCode(error) ?? ''] ?? Status.EIO);
      for (let left = procedure.attributesOnFailure; left > 0; left--) reply.bool(false);
    }
    return seal(reply);
  }
}
