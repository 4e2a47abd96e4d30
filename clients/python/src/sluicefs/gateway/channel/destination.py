"""The local side of an extract. Names, modes and link targets come from an agent or a server, and none is trusted.

Every call here blocks. Each path is walked by descriptors from the destination, so no link below it is followed.
"""

import errno
import hashlib
import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from ...errors import failure
from ...models import Stat
from ..drafts import Draft
from ..http.wire import StrPath, is_name, name_bytes
from .home import may_be_within, sluice_home

OUTPUT = "/output/"
MAX_LEVELS = 256
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 1024 if sys.platform == "darwin" else 4096


@dataclass(frozen=True, kw_only=True)
class Output(Stat):
    path: str
    snapshot: int | None = None

    @property
    def names(self) -> list[str]:
        return self.path.removeprefix(OUTPUT).split("/")

    @property
    def name(self) -> bytes:
        return name_bytes(self.names[-1])


class Skip(Exception):
    """Leaves one entry in the workspace."""

    def __init__(self, reason: str, cure: str | None = None) -> None:
        self.reason, self.cure = reason, cure


def _stays_inside(entry: Output) -> bool:
    """If every link's target has `..` only at its start, no chain of links can climb out of `output/`."""
    target = entry.target or "/"
    parts = [part for part in target.split("/") if part not in ("", ".")]
    climbs = parts.count("..")
    return not target.startswith("/") and climbs < len(entry.names) and all(map(is_name, parts[climbs:]))


def _lstat(name: bytes, directory: int) -> os.stat_result | None:
    with suppress(FileNotFoundError):
        return os.lstat(name, dir_fd=directory)
    return None


def _stamp(found: os.stat_result | None) -> object:
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


@dataclass(frozen=True)
class Present:
    """What has an entry's name in the destination already."""

    stamp: object
    is_link: bool
    sha256: str | None


class Destination:
    """Writes what is below `output/` into a local directory, and nowhere else."""

    def __init__(self, directory: StrPath) -> None:
        if os.name != "posix":
            raise failure("ENOTSUP", "Extracting needs Linux or macOS.", ["Use `fs.download` or `fs.archive`."])
        self._root = os.path.realpath(directory)
        # The entries of the directories that are made here must reach the disk too.
        self._unflushed = [self._root]
        while not os.path.exists(self._unflushed[-1]):
            self._unflushed.append(os.path.dirname(self._unflushed[-1]))
        os.makedirs(self._root, exist_ok=True)
        self._home = sluice_home()
        self._lock = threading.Lock()
        self._placed: dict[object, str] = {}

    def path_of(self, entry: Output) -> str:
        return os.path.join(self._root, *entry.names)

    def check(self, entry: Output) -> None:
        if not entry.path.startswith(OUTPUT) or not all(map(is_name, entry.names)):
            raise Skip("it is not a path in output/")
        if entry.type not in ("file", "directory", "symlink"):
            raise Skip("it is a special file")
        if len(entry.names) >= MAX_LEVELS or len(name_bytes(self.path_of(entry))) >= MAX_PATH_BYTES:
            raise Skip("it lies too deep")
        if any(len(name_bytes(name)) > MAX_NAME_BYTES for name in entry.names):
            raise Skip("its name is too long")
        if may_be_within(self.path_of(entry), self._home):
            raise Skip("Sluice's own files are in its place")
        if entry.type == "symlink" and not _stays_inside(entry):
            raise Skip("it is a link that leads out of output/")

    def open_directory(self, names: Iterable[str]) -> int:
        directory = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        for name in names:
            above = directory
            try:
                directory = os.open(name_bytes(name), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    raise Skip("its directory could not be made") from None
                raise
            finally:
                os.close(above)
        return directory

    @contextmanager
    def _directory(self, names: Iterable[str]) -> Iterator[int]:
        directory = self.open_directory(names)
        try:
            yield directory
        finally:
            os.close(directory)

    def make_directory(self, entry: Output) -> None:
        with self._directory(entry.names[:-1]) as parent:
            if self._existing(entry, parent) is None:
                os.mkdir(entry.name, entry.mode & 0o775 | 0o700, dir_fd=parent)

    def _existing(self, entry: Output, parent: int) -> os.stat_result | None:
        found = _lstat(entry.name, parent)
        if found and stat.S_ISDIR(found.st_mode) != (entry.type == "directory"):
            raise Skip(f"{self.path_of(entry)} is in the way")
        return found

    def make_link(self, entry: Output, draft: Draft) -> None:
        target = name_bytes(entry.target or "")
        with self._directory(entry.names[:-1]) as parent:
            os.symlink(target, draft.name, dir_fd=parent)
        draft.digest.update(target)
        draft.size = len(target)

    def present(self, entry: Output) -> Present:
        digest = hashlib.sha256()
        with self._directory(entry.names[:-1]) as parent:
            found = self._existing(entry, parent)
            mode = found.st_mode if found else 0
            if stat.S_ISLNK(mode):
                digest.update(os.readlink(entry.name, dir_fd=parent))
            elif stat.S_ISREG(mode) and os.access(entry.name, os.R_OK, dir_fd=parent):
                with open(os.open(entry.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent), "rb") as file:
                    while piece := file.read(2**20):
                        digest.update(piece)
            else:
                return Present(_stamp(found), False, None)
        return Present(_stamp(found), stat.S_ISLNK(mode), digest.hexdigest())

    def place(self, entry: Output, draft: Draft, over: Present | None) -> object:
        """Gives the draft its name, if that is still held by `over`, or with None by anything. Returns its stamp."""
        with self._lock, self._directory(entry.names[:-1]) as parent:
            stamp = _stamp(self._existing(entry, parent))
            # On a disk that ignores case or Unicode form, two names can be one file.
            if stamp in self._placed:
                raise Skip(f"the disk takes it for {self._placed[stamp]}")
            if over and stamp != over.stamp:
                raise Skip("a file of that name was written to the destination meanwhile", "overwrite")
            stamp = _stamp(_lstat(draft.name, parent))
            os.rename(draft.name, entry.name, src_dir_fd=parent, dst_dir_fd=parent)
            self._placed[stamp] = entry.path
            return stamp

    def keep(self, entry: Output) -> None:
        """Takes the file that is there for the entry's copy."""
        with self._directory(entry.names[:-1]) as parent:
            if entry.type == "file":
                _flush(os.open(entry.name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent))

    def withdraw(self, entry: Output, stamp: object) -> None:
        with self._directory(entry.names[:-1]) as parent:
            if stamp and _stamp(_lstat(entry.name, parent)) == stamp:
                os.unlink(entry.name, dir_fd=parent)

    def flush(self, directories: Iterable[Output]) -> None:
        """The copies' names must reach the disk before the workspace may delete the originals."""
        for entry in directories:
            # A consumer may already have taken the directory away.
            with suppress(Skip):
                _flush(self.open_directory(entry.names))
        for path in self._unflushed:
            with suppress(PermissionError):
                _flush(os.open(path, os.O_RDONLY), through_cache=True)


def _flush(descriptor: int, through_cache: bool = False) -> None:
    try:
        os.fsync(descriptor)
        # There, fsync leaves the data in the drive's cache.
        if sys.platform == "darwin" and through_cache:
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
