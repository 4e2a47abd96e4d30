import type { CloudflareStorage } from '../../storage/durable-object/storage.js';
import { PortableWorkspace } from '../portable.js';
import { type OpenOptions, openOn, prepare } from './opening.js';

/** The workspace in a Durable Object, as its owner sees it. */
export class Workspace extends PortableWorkspace {
  static async open(storage: CloudflareStorage, options: OpenOptions = {}): Promise<Workspace> {
    prepare(storage);
    return new Workspace(await openOn(storage, options));
  }
}
