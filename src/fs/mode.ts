const S_IFMT = 0o170000;
export const S_IFSOCK = 0o140000;
export const S_IFLNK = 0o120000;
export const S_IFREG = 0o100000;
export const S_IFBLK = 0o060000;
export const S_IFDIR = 0o040000;
export const S_IFCHR = 0o020000;
export const S_IFIFO = 0o010000;
export const S_ISUID = 0o4000;
export const S_ISGID = 0o2000;
const S_IXGRP = 0o0010;
export const PERMISSIONS = 0o7777;
/** In the mode of a `copyFile`. */
export const COPYFILE_EXCL = 1;

interface HasMode {
  readonly mode: number;
}

const TYPES = new Set([S_IFSOCK, S_IFLNK, S_IFREG, S_IFBLK, S_IFDIR, S_IFCHR, S_IFIFO]);

export const isPossibleMode = (mode: number): boolean => TYPES.has(mode & ~PERMISSIONS);
export const typeOf = (node: HasMode): number => node.mode & S_IFMT;
export const isDirectory = (node: HasMode | undefined): boolean => node !== undefined && typeOf(node) === S_IFDIR;
export const isFile = (node: HasMode | undefined): boolean => node !== undefined && typeOf(node) === S_IFREG;
export const isSymlink = (node: HasMode | undefined): boolean => node !== undefined && typeOf(node) === S_IFLNK;

/** The mode after a write or a change of owner. Without group execute, the setgid bit grants nothing and stays. */
export const withoutSetId = ({ mode }: HasMode): number => mode & ~S_ISUID & ~(mode & S_IXGRP ? S_ISGID : 0);
