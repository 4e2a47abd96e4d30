// What a Python program can call. Each is the SDK's own, which checks the arguments.
import { SluiceError } from '../../base/errors.js';
import { Filesystem } from '../../fs/paths/filesystem.js';
import { KvStore } from '../../fs/paths/kv-store.js';
import { AS_TEXT } from '../../fs/paths/stored-json.js';
import { ToolCalls } from '../../fs/paths/tool-calls.js';
import type { LocalWorkspace } from '../../workspace/local.js';
import { Statements } from './statements.js';
import type { Content } from './wire.js';

/** A larger file is streamed. */
const MAX_WHOLE_BYTES = 8 * 2 ** 20;

type Method = (...values: unknown[]) => Promise<unknown>;

const methodsOf = <T>(prefix: string, target: T, ...names: (keyof T & string)[]): [string, Method][] =>
  names.map((name) => [`${prefix}.${name}`, (target[name] as Method).bind(target)]);

export class Calls {
  private readonly fs: Filesystem;
  private readonly sql: Statements;
  private readonly changing: Map<string, Method>;
  private readonly others: Map<string, Method>;

  constructor(private readonly local: LocalWorkspace) {
    const actor = local.actor();
    const [kv, tools] = [new KvStore(actor, undefined, AS_TEXT), new ToolCalls(actor, undefined, AS_TEXT)];
    this.fs = new Filesystem(actor);
    this.sql = new Statements(local);
    this.changing = new Map([
      ...methodsOf('fs', this.fs, 'mkdir', 'rmdir', 'unlink', 'rm', 'rename', 'copyFile'),
      ...methodsOf('kv', kv, 'set', 'delete'),
      ...methodsOf('tools', tools, 'start', 'success', 'error', 'record'),
      ...methodsOf('sql', this.sql, 'script'),
    ]);
    this.others = new Map([
      ...methodsOf('fs', this.fs, 'readdir', 'stat', 'access'),
      ...methodsOf('kv', kv, 'get', 'list'),
      ...methodsOf('tools', tools, 'get', 'getByName', 'getRecent', 'getStats'),
      ...methodsOf('sql', this.sql, 'execute', 'end'),
    ]);
  }

  get chunkSize(): number {
    return this.fs.getChunkSize();
  }

  /** `emit` sends a piece of a file ahead of the result. */
  async run(
    name: string,
    values: unknown[],
    content: Content,
    emit: (piece: Buffer) => Promise<void>,
  ): Promise<unknown> {
    if (name === 'fs.readFile') return this.readFile(values[0] as string, emit);
    const other = this.others.get(name);
    if (other) return other(...values);
    const change =
      name === 'fs.writeFile' ? () => this.writeFile(values[0] as string, content) : this.changing.get(name);
    if (!change)
      throw new SluiceError('ENOSYS', `This sluice has no call ${name}.`, 'Update it: npm install -g sluicefs');
    // As in AgentFS. Otherwise a change that was answered would be lost with the program's own open transaction.
    await this.sql.end('COMMIT');
    return change(...values);
  }

  async close(): Promise<void> {
    await this.sql.end('ROLLBACK').finally(() => this.local.close());
  }

  private async readFile(path: string, emit: (piece: Buffer) => Promise<void>): Promise<void> {
    const size = (await this.fs.stat(path).catch(() => undefined))?.size ?? 0;
    if (size <= MAX_WHOLE_BYTES) return emit(await this.fs.readFile(path));
    for await (const piece of this.fs.readStream(path)) await emit(piece);
  }

  private async writeFile(path: string, content: Content): Promise<void> {
    // A stream makes a new file, which would leave the old one's other names behind.
    const isWhole =
      content.size <= MAX_WHOLE_BYTES || ((await this.fs.stat(path).catch(() => undefined))?.nlink ?? 0) > 1;
    await this.fs.writeFile(path, isWhole ? await content.whole() : content);
  }
}
