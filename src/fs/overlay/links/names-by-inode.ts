import { type HostStat, shortIno } from '../project.js';

/** All that a pin knows of an inode's number. */
export const inodeOf = ({ raw }: HostStat): number => Number(shortIno(raw.ino));

export type Named = readonly [path: string, inode: number];

export class NamesByInode {
  private readonly names = new Map<number, string[]>();

  add([path, inode]: Named): void {
    this.names.get(inode)?.push(path) ?? this.names.set(inode, [path]);
  }

  of(stat: HostStat): readonly string[] {
    return this.names.get(inodeOf(stat)) ?? [];
  }
}
