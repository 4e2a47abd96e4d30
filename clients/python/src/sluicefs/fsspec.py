"""`sluice://WORKSPACE/PATH` for pandas and whatever else uses fsspec."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from fsspec.utils import isfilelike

from .errors import NotDirectoryError, failure, invalid
from .gateway.blocking import Files, Gateway
from .gateway.http.sources import STREAM_MEMORY_BYTES
from .models import Progress, Stat

_MISSING = FileNotFoundError, NotADirectoryError


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, _MISSING):
        raise error


def _directory(name: str) -> dict[str, Any]:
    return {"name": name, "type": "directory", "size": 0}


def _details(name: str, stat: Stat) -> dict[str, Any]:
    kind = "link" if stat.type == "symlink" else stat.type
    return {"name": name, "type": kind, "size": stat.size, "mtime": stat.mtime_ms / 1000, "etag": stat.etag}


def _telling(callback: Any) -> Progress:
    def tell(done: int, total: int | None) -> None:
        callback.set_size(total)
        callback.absolute_update(done)

    return tell


class SluiceFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A gateway's workspaces, as the directories of one filesystem. The options are those of `Gateway`."""

    protocol = "sluice"
    # A cached instance would keep its token after SLUICE_TOKEN has changed.
    cachable = False

    def __init__(self, url: str | None = None, token: str | None = None, retries: int | None = None, **options: Any):
        super().__init__(**options)
        self.gateway = Gateway(url, token, retries=retries)
        weakref.finalize(self, self.gateway.close)

    def _plain(self, path: str) -> str:
        return str(self._strip_protocol(path)).strip("/")

    def _locate(self, path: str) -> tuple[Files, str]:
        id, _, rest = self._plain(path).partition("/")
        if not id:
            raise invalid("The path names no workspace.", "Write it as sluice://WORKSPACE/PATH.")
        return self.gateway.workspace(id).fs, f"/{rest}"

    def _in_one_workspace(self, *paths: str) -> bool:
        return len({self._plain(path).partition("/")[0] for path in paths}) == 1

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if not self._plain(path):
            return _directory("")
        files, inner = self._locate(path)
        return _details(self._plain(path), files.stat(inner))

    def _type(self, path: str, follow_symlinks: bool = True) -> str | None:
        """Unlike fsspec's own checks, this doesn't take a refusal or an outage for a missing file."""
        if not self._plain(path):
            return "directory"
        files, inner = self._locate(path)
        try:
            return files.stat(inner, follow_symlinks=follow_symlinks).type
        except _MISSING:
            return None

    def exists(self, path: str, **_: Any) -> bool:
        return self._type(path) is not None

    def isdir(self, path: str) -> bool:
        return self._type(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type(path) == "file"

    def walk(
        self, path: str, maxdepth: int | None = None, topdown: bool = True, on_error: Any = None, **options: Any
    ) -> Iterator[Any]:
        """Every glob and recursive call walks. By default fsspec would leave out a directory that it can't list."""
        yield from super().walk(path, maxdepth, topdown, on_error or _raise_unless_missing, **options)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        if path := self._plain(path):
            files, inner = self._locate(path)
            try:
                found = [_details(f"{path}/{entry.name}", entry) for entry in files.scandir(inner)]
            except NotDirectoryError:
                found = [self.info(path)]
        else:
            found = [_directory(workspace.id) for workspace in self.gateway.workspaces()]
        return found if detail else [each["name"] for each in found]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        files, inner = self._locate(path)
        if create_parents:
            files.mkdir(inner.rpartition("/")[0], parents=True)
        files.mkdir(inner)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok:
            self.mkdir(path)
        elif not self.isdir(path):
            files, inner = self._locate(path)
            files.mkdir(inner, parents=True)

    def rmdir(self, path: str) -> None:
        files, inner = self._locate(path)
        files.rmdir(inner)

    def _to_remove(self, path: Any, recursive: bool, maxdepth: int | None) -> list[str]:
        """Children come first. fsspec would add what lies behind a link that `path` names or matches."""
        named = self.expand_path(path, maxdepth=maxdepth)
        links = [each for each in named if recursive and self._type(each, follow_symlinks=False) == "symlink"]
        found = self.expand_path(path, True, maxdepth) if recursive and links != named else named
        behind = tuple(f"{link}/" for link in links)
        return sorted({each for each in found + links if not each.startswith(behind)}, reverse=True)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        for each in self._to_remove(path, recursive, maxdepth):
            self.rm_file(each)

    def rm_file(self, path: str) -> None:
        """Takes an empty directory too."""
        files, inner = self._locate(path)
        (files.rmdir if files.stat(inner, follow_symlinks=False).type == "directory" else files.remove)(inner)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        (files, source), (others, target) = self._locate(path1), self._locate(path2)
        if files.stat(source, follow_symlinks=False).type == "directory":
            self.makedirs(path2, exist_ok=True)
        elif self._in_one_workspace(path1, path2):
            files.copy(source, target)
        else:
            others.write(target, files.read_stream(source))

    def mv(self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any) -> None:
        """One file moves by a rename, which is atomic, and is how a run publishes a result."""
        is_plain = isinstance(path1, str) and isinstance(path2, str) and self._in_one_workspace(path1, path2)
        is_one_file = is_plain and self._type(path1, follow_symlinks=False) in ("file", "symlink")
        if is_one_file and not path2.endswith("/") and not self.isdir(path2):
            self.makedirs(self._parent(path2), exist_ok=True)
            files, source = self._locate(path1)
            try:
                return files.rename(source, self._locate(path2)[1])
            except OSError as error:
                if getattr(error, "code", None) != "EXDEV":
                    raise
        if path1 == path2:
            return
        # fsspec would look for them after the copy, and so remove the copies that match too.
        sources = self._to_remove(path1, recursive, maxdepth)
        if isinstance(path2, str) and any(f"{self._plain(path2)}/".startswith(f"{each}/") for each in sources):
            raise invalid(f"Nothing can be moved into itself, and {path2} is in {path1}.", "Choose another target.")
        self.copy(path1, path2, recursive=recursive, maxdepth=maxdepth, on_error="raise")
        for each in sources:
            self.rm_file(each)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        files, inner = self._locate(path)
        start, etag = start or 0, None
        if start < 0 or (end or 0) < 0:
            stat = files.stat(inner)
            (start, end, _step), etag = slice(start, end).indices(stat.size), stat.etag
        return files.read_bytes(inner, offset=start, length=None if end is None else max(0, end - start), if_match=etag)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)

    def put_file(self, lpath: str, rpath: str, callback: Any = DEFAULT_CALLBACK, mode: str = "", **_: Any) -> None:
        if os.path.isdir(lpath):
            return self.makedirs(rpath, exist_ok=True)
        files, inner = self._locate(rpath)
        with open(lpath, "rb") as file:
            files.write(inner, file, exclusive=mode == "create", on_progress=_telling(callback))

    def get_file(self, rpath: str, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, **options: Any) -> None:
        if lpath is None or isfilelike(lpath) or self.isdir(rpath):
            super().get_file(rpath, lpath, callback=callback, **options)
            return
        files, inner = self._locate(rpath)
        os.makedirs(os.path.dirname(os.path.abspath(lpath)), exist_ok=True)
        files.download(inner, lpath, on_progress=_telling(callback))

    def _open(self, path: str, mode: str = "rb", **options: Any) -> "SluiceFile":
        return SluiceFile(self, path, mode, **options)


class SluiceFile(AbstractBufferedFile):  # type: ignore[misc]
    """Reads one version of a file. What is written is kept here, and appears whole when the file is closed."""

    def __init__(self, fs: SluiceFileSystem, path: str, mode: str, **options: Any) -> None:
        self._files, self._inner = fs._locate(path)
        self._spool = tempfile.SpooledTemporaryFile(STREAM_MEMORY_BYTES) if mode != "rb" else None  # noqa: SIM115
        if mode == "xb" and fs.exists(path):
            raise failure("EEXIST", f"{path} already exists.")
        if mode == "rb":
            self._details = fs.info(path)
            if self._details["type"] == "directory":
                raise failure("EISDIR", f"{path} is a directory.")
        super().__init__(fs, path, mode, **options)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._files.read_bytes(self._inner, offset=start, length=end - start, if_match=self.details["etag"])

    def _upload_chunk(self, final: bool = False) -> bool:
        if self._spool:
            self._spool.write(self.buffer.getbuffer())
        if final and self.autocommit:
            self.commit()
        return True

    def commit(self) -> None:
        spool, self._spool = self._spool, None
        if spool:
            with closing(spool):
                spool.seek(0)
                self._files.write(self._inner, spool, append=self.mode == "ab", exclusive=self.mode == "xb")

    def discard(self) -> None:
        spool, self._spool = self._spool, None
        if spool:
            spool.close()

    def __exit__(self, failure_type: object, *_: object) -> None:
        if failure_type:
            self.discard()
        self.close()
