import { createHash } from 'node:crypto';
import type { RpcCall } from './rpc.js';

const REPLIES_KEPT = 4096;
/** Longer than a call can wait for approval, plus the 60 s after which a client sends it again. */
const KEPT_MS = 150_000;

/** Answers a retransmitted call with the reply to the first, so that a REMOVE that worked doesn't come back as ENOENT. */
export class ReplyCache {
  private recent = new Map<string, { readonly at: number; readonly reply: Promise<Buffer> }>();
  private older: typeof this.recent = new Map();

  /** A client that reconnects has another port, and several may share an address, so the arguments count too. */
  once(address: string, call: RpcCall, run: () => Promise<Buffer>): Promise<Buffer> {
    const digest = createHash('sha256').update(call.body.rest).digest('base64');
    const key = `${address} ${call.xid} ${call.procedure} ${call.credentials?.uid} ${digest}`;
    const at = performance.now();
    const earlier = this.recent.get(key) ?? this.older.get(key);
    if (earlier && at - earlier.at < KEPT_MS) return earlier.reply;
    if (this.recent.size === REPLIES_KEPT) [this.older, this.recent] = [this.recent, new Map()];
    const reply = run();
    this.recent.set(key, { at, reply });
    return reply;
  }
}
