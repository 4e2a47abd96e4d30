// ONC RPC (RFC 5531): the headers of calls and replies.
import { LAST_FRAGMENT, MARK_SIZE } from './records.js';
import { Malformed, XdrReader, XdrWriter } from './xdr.js';

const [CALL, REPLY] = [0, 1];
const [MSG_ACCEPTED, MSG_DENIED] = [0, 1];
const [RPC_MISMATCH, AUTH_ERROR] = [0, 1];
const AUTH_TOOWEAK = 5;
const AUTH_NONE = 0;
export const AUTH_SYS = 1;
export const RPC_VERSION = 2;
export const Accepted = { SUCCESS: 0, PROG_UNAVAIL: 1, PROG_MISMATCH: 2, PROC_UNAVAIL: 3, GARBAGE_ARGS: 4 } as const;

const MAX_AUTH_BYTES = 400;
const MAX_MACHINE_NAME = 255;
const MAX_GROUPS = 16;

/** Who the client says is calling. */
export interface Credentials {
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
}

const NOBODY: Credentials = { uid: 65_534, gid: 65_534, groups: [] };

export interface RpcCall {
  readonly xid: number;
  readonly rpcVersion: number;
  readonly program: number;
  readonly version: number;
  readonly procedure: number;
  /** Absent for a flavor other than AUTH_NONE and AUTH_SYS. */
  readonly credentials: Credentials | undefined;
  /** Stands at the arguments. */
  readonly body: XdrReader;
}

export function parseCall(record: Buffer): RpcCall {
  const body = new XdrReader(record);
  const xid = body.u32();
  if (body.u32() !== CALL) throw new Malformed('a record is not a call');
  const [rpcVersion, program, version, procedure] = [body.u32(), body.u32(), body.u32(), body.u32()];
  const credentials = parseCredentials(body.u32(), body.opaque(MAX_AUTH_BYTES));
  // Neither flavor has a verifier.
  body.u32();
  body.opaque(MAX_AUTH_BYTES);
  return { xid, rpcVersion, program, version, procedure, credentials, body };
}

function parseCredentials(flavor: number, bytes: Buffer): Credentials | undefined {
  if (flavor !== AUTH_SYS) return flavor === AUTH_NONE ? NOBODY : undefined;
  const reader = new XdrReader(bytes);
  // A stamp and the machine's name.
  reader.u32();
  reader.opaque(MAX_MACHINE_NAME);
  const [uid, gid] = [reader.u32(), reader.u32()];
  const groups: number[] = [];
  for (let left = reader.choice(MAX_GROUPS); left > 0; left--) groups.push(reader.u32());
  return { uid, gid, groups };
}

const replyTo = ({ xid }: RpcCall): XdrWriter => new XdrWriter().u32(0).u32(xid).u32(REPLY);

/** The results follow. */
export const accept = (call: RpcCall, status: number): XdrWriter =>
  replyTo(call).u32(MSG_ACCEPTED).u32(AUTH_NONE).u32(0).u32(status);

export const denyVersion = (call: RpcCall): XdrWriter =>
  replyTo(call).u32(MSG_DENIED).u32(RPC_MISMATCH).u32(RPC_VERSION).u32(RPC_VERSION);

export const denyFlavor = (call: RpcCall): XdrWriter => replyTo(call).u32(MSG_DENIED).u32(AUTH_ERROR).u32(AUTH_TOOWEAK);

/** A reply as one record, ready to send. */
export function seal({ bytes }: XdrWriter): Buffer {
  bytes.writeUInt32BE(LAST_FRAGMENT + bytes.length - MARK_SIZE, 0);
  return bytes;
}
