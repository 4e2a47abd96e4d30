import os
import stat
from dataclasses import dataclass, fields
from typing import TypeAlias, overload

from .constants import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from .database import Connection, child_of

__all__ = ["S_IFDIR", "S_IFLNK", "S_IFMT", "S_IFREG", "Filesystem", "Stats"]

Path: TypeAlias = str | os.PathLike[str]


@dataclass
class Stats:
    """Times are whole Unix seconds."""

    ino: int
    mode: int
    nlink: int
    uid: int
    gid: int
    size: int
    atime: int
    mtime: int
    ctime: int

    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def is_symbolic_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


class Filesystem:
    """A workspace's files, by path from its root. Each call is atomic, and fails with `ErrnoException`."""

    def __init__(self, db: Connection) -> None:
        self._call = child_of(db).call
        self._chunk_size = db._chunk_size

    @classmethod
    async def from_database(cls, db: Connection) -> "Filesystem":
        return cls(db)

    def get_chunk_size(self) -> int:
        return self._chunk_size

    async def write_file(
        self, path: Path, content: str | bytes | bytearray | memoryview, encoding: str = "utf-8"
    ) -> None:
        """Makes missing parent directories."""
        if not isinstance(content, str | bytes | bytearray | memoryview):
            raise TypeError(f"A file's content must be a string or bytes, not {type(content).__name__}.")
        # `bytes` copies only a mutable buffer, which its owner could change while it is being sent.
        data = content.encode(encoding) if isinstance(content, str) else bytes(content)
        await self._call("fs.writeFile", path, content=data)

    @overload
    async def read_file(self, path: Path, encoding: str = ...) -> str: ...
    @overload
    async def read_file(self, path: Path, encoding: None) -> bytes: ...
    async def read_file(self, path: Path, encoding: str | None = "utf-8") -> str | bytes:
        """With `encoding=None`, the bytes."""
        data: bytes = await self._call("fs.readFile", path)
        return data.decode(encoding) if encoding else data

    async def readdir(self, path: Path) -> list[str]:
        """The names, sorted by their bytes."""
        return list(await self._call("fs.readdir", path))

    async def stat(self, path: Path) -> Stats:
        found = await self._call("fs.stat", path)
        return Stats(*(found[each.name] for each in fields(Stats)))

    async def access(self, path: Path) -> None:
        """Fails if nothing is there."""
        await self._call("fs.access", path)

    async def mkdir(self, path: Path) -> None:
        await self._call("fs.mkdir", path)

    async def rmdir(self, path: Path) -> None:
        await self._call("fs.rmdir", path)

    async def unlink(self, path: Path) -> None:
        await self._call("fs.unlink", path)

    delete_file = unlink

    async def rm(self, path: Path, force: bool = False, recursive: bool = False) -> None:
        await self._call("fs.rm", path, {"force": bool(force), "recursive": bool(recursive)})

    async def rename(self, old_path: Path, new_path: Path) -> None:
        await self._call("fs.rename", old_path, new_path)

    async def copy_file(self, src: Path, dest: Path) -> None:
        await self._call("fs.copyFile", src, dest)
