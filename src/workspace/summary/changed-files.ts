import { pathParts } from '../../base/paths.js';
import type { AuditEvent } from '../../fs/store/audit-log.js';

export interface ChangedFile {
  readonly path: string;
  /** A rename's destination is `written`, since the log doesn't say whether it replaced a file. */
  readonly change: 'created' | 'written' | 'deleted';
}

interface Node {
  change?: ChangedFile['change'] | undefined;
  /** Nothing was at this path before the first of the events. */
  isNew?: boolean;
  children?: Map<string, Node> | undefined;
}

/** What a series of events leaves changed. It is a tree, so that a directory's rename takes its files along at once. */
export class ChangedFiles {
  readonly #root: Node = {};

  add({ op, path, to, type, exchange }: AuditEvent): void {
    if (typeof path !== 'string') return;
    if (op === 'create' || op === 'symlink' || op === 'link' || op === 'mkdir') this.#make(path, op === 'mkdir');
    else if (op === 'write' || op === 'truncate' || op === 'chmod') this.#write(path);
    else if (op === 'delete') this.#remove(path, type === 'directory');
    else if (op === 'rename' && typeof to === 'string') {
      if (exchange) for (const each of [path, to]) this.#write(each);
      else this.#move(path, to);
    }
  }

  /** Sorted by path. */
  list(): ChangedFile[] {
    const found: ChangedFile[] = [];
    const waiting: [string, Node][] = [['', this.#root]];
    for (let next = waiting.pop(); next; next = waiting.pop()) {
      const [path, { change, children }] = next;
      if (change) found.push({ path: path || '/', change });
      for (const [name, child] of children ?? []) waiting.push([`${path}/${name}`, child]);
    }
    return found.sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  #make(path: string, isDirectory: boolean): void {
    const node = this.#at(path);
    node.isNew ??= node.change === undefined;
    if (!isDirectory) node.change = node.isNew ? 'created' : 'written';
  }

  #write(path: string): void {
    const node = this.#at(path);
    // A write is logged at close, which can come after the file's deletion.
    if (!node.isNew) node.change ??= 'written';
  }

  #remove(path: string, isDirectory: boolean): void {
    const node = this.#at(path);
    node.isNew ??= false;
    node.change = node.isNew || isDirectory ? undefined : 'deleted';
  }

  #move(from: string, to: string): void {
    const [source, target] = [this.#at(from), this.#at(to)];
    const isNewDirectory = source.isNew && source.change === undefined;
    if (!isNewDirectory) target.change = target.isNew ? 'created' : 'written';
    if (source.children) target.children = new Map([...(target.children ?? []), ...source.children]);
    source.children = undefined;
    this.#remove(from, false);
  }

  #at(path: string): Node {
    let node = this.#root;
    for (const name of pathParts(path)) {
      node.children ??= new Map();
      const child = node.children.get(name) ?? {};
      node.children.set(name, child);
      node = child;
    }
    return node;
  }
}
