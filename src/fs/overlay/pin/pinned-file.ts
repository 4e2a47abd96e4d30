import type { Contents, HostFile, HostStat } from '../project.js';

/** Reads the host's file for as long as that stays as it was pinned, even if it is rewritten while open. */
export class PinnedHostFile implements HostFile {
  readonly fd = undefined;
  private onHost: HostFile | undefined;
  private kept: Contents | undefined;

  /** Nothing is opened before the first read. */
  constructor(
    private readonly pinned: HostStat,
    private readonly openOnHost: () => HostFile | undefined,
    private readonly openKept: () => Contents,
  ) {}

  opened(): this {
    if (!this.kept) this.onHost ??= this.openOnHost();
    if (!this.onHost) this.kept ??= this.openKept();
    return this;
  }

  stat(): HostStat {
    return this.pinned;
  }

  read(offset: number, into: Uint8Array): number {
    this.opened();
    if (this.onHost && !this.kept) {
      const count = this.onHost.read(offset, into);
      if (this.isAsPinned(this.onHost)) return count;
    }
    this.kept ??= this.openKept();
    return this.kept.read(offset, into);
  }

  nextData(offset: number): number {
    const found = this.kept ? undefined : this.onHost?.nextData?.(offset);
    return found !== undefined && this.isAsPinned(this.onHost as HostFile) ? found : offset;
  }

  /** Ask after reading, since a write changes the times before the bytes. */
  private isAsPinned(onHost: HostFile): boolean {
    const { raw } = onHost.stat();
    return raw.mtimeNs === this.pinned.raw.mtimeNs && raw.size === this.pinned.raw.size;
  }

  close(): void {
    this.onHost?.close();
    this.kept?.close();
  }
}
