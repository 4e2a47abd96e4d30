import io
import os
import stat
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from ..errors import NotDirectoryError, NotFoundError, bad_answer, invalid
from ..models import Duration, Entry, FileEvent, Lock, Progress, Stat
from .drafts import Draft
from .http.download import Download
from .http.sources import Content, source_of
from .http.transport import Transport
from .http.upload import Write
from .http.wire import StrPath, given, is_name, parse, path_of, url_path
from .subscription import AsyncSubscription


class AsyncFiles:
    """A workspace's files. Paths start at its root. With `if_match`, a call needs the file to have that `etag`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def read_stream(
        self,
        path: StrPath,
        *,
        offset: int = 0,
        length: int | None = None,
        if_match: str | None = None,
        on_progress: Progress | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """One version of the file, in pieces."""
        return Download(self._transport, path_of(path), if_match, offset, length, on_progress).pieces()

    async def read_bytes(
        self, path: StrPath, *, offset: int = 0, length: int | None = None, if_match: str | None = None
    ) -> bytes:
        whole = io.BytesIO()
        async for piece in self.read_stream(path, offset=offset, length=length, if_match=if_match):
            whole.write(piece)
        return whole.getvalue()

    async def read_text(self, path: StrPath, encoding: str = "utf-8", errors: str = "strict") -> str:
        return (await self.read_bytes(path)).decode(encoding, errors)

    async def write(
        self,
        path: StrPath,
        content: Content,
        *,
        mode: int | None = None,
        append: bool = False,
        exclusive: bool = False,
        if_match: str | None = None,
        on_progress: Progress | None = None,
    ) -> Stat:
        """Writes text, bytes, an open file or a stream, and makes missing directories. `mode` is for a new file."""
        conditions = {"if-match": if_match, "if-none-match": "*" if exclusive else None}
        target, mode = path_of(path), None if mode is None else stat.S_IMODE(mode)
        async with source_of(self._transport.runtime, content) as source:
            write = Write(self._transport, target, source, conditions, mode, on_progress, append)
            return parse(Stat, await write.send())

    async def upload(self, local: StrPath, path: StrPath, *, on_progress: Progress | None = None) -> Stat:
        """Copies a local file to `path`."""
        with await self._transport.runtime.offload(lambda: open(local, "rb")) as file:
            return await self.write(path, file, on_progress=on_progress)

    async def download(self, path: StrPath, local: StrPath, *, on_progress: Progress | None = None) -> None:
        """Copies a file to `local`, which is replaced only once all has arrived."""
        runtime = self._transport.runtime
        target, mode = await runtime.offload(partial(_replaceable, local))
        draft = Draft(runtime, os.path.dirname(target))
        try:
            await draft.fill(self.read_stream(path, on_progress=on_progress), mode)
            await runtime.offload(partial(os.replace, draft.name, target))
        finally:
            await runtime.offload(draft.discard)

    def archive(self, path: StrPath, *, partial: bool = False) -> AsyncGenerator[bytes, None]:
        """A directory as a zip, in pieces. `partial` adds the unfinished files of `output/`."""
        return self._transport.stream(f"/archive{url_path(path)}", partial=partial or None)

    async def stat(self, path: StrPath, *, follow_symlinks: bool = True) -> Stat:
        query = {"follow": follow_symlinks}
        return parse(Stat, await self._transport.call("GET", f"/stat{url_path(path)}", query=query))

    async def exists(self, path: StrPath) -> bool:
        """A missing workspace or a refusal is still an error."""
        try:
            await self.stat(path)
        except (NotFoundError, NotDirectoryError) as error:
            if error.filename is None:
                raise
            return False
        return True

    async def scandir(self, path: StrPath = "/") -> AsyncGenerator[Entry, None]:
        """A directory's entries with their stats, sorted by bytes."""
        async with aclosing(self._transport.pages(f"/list{url_path(path)}", "entries", {})) as entries:
            async for each in entries:
                entry = parse(Entry, each)
                if not is_name(entry.name):
                    raise bad_answer("lists a name that no file can have")
                yield entry

    async def listdir(self, path: StrPath = "/") -> list[str]:
        return [entry.name async for entry in self.scandir(path)]

    async def remove(self, path: StrPath, *, recursive: bool = False, if_match: str | None = None) -> None:
        """Deletes a file or a link, or with `recursive` a directory and all that it holds."""
        query, headers = {"recursive": recursive}, {"if-match": if_match}
        await self._transport.call("DELETE", f"/files{url_path(path)}", query=query, headers=headers)

    async def mkdir(self, path: StrPath, *, parents: bool = False, mode: int | None = None) -> None:
        """With `parents`, it makes those too, and the directory may exist."""
        await self._op("mkdir", path, recursive=parents, mode=mode)

    async def rmdir(self, path: StrPath) -> None:
        await self._op("rmdir", path)

    async def rename(self, path: StrPath, to: StrPath, *, overwrite: bool = True, if_match: str | None = None) -> None:
        await self._op("rename", path, if_match, to=path_of(to), overwrite=overwrite)

    async def copy(self, path: StrPath, to: StrPath, *, recursive: bool = False) -> None:
        """Copies inside the gateway. A link is copied as a link."""
        await self._op("copy", path, to=path_of(to), recursive=recursive)

    async def symlink(self, target: str, path: StrPath) -> None:
        await self._op("symlink", path, target=target)

    async def link(self, existing: StrPath, path: StrPath) -> None:
        await self._op("link", path, target=path_of(existing))

    async def chmod(self, path: StrPath, mode: int) -> None:
        await self._op("chmod", path, mode=stat.S_IMODE(mode))

    async def utime(self, path: StrPath, mtime: float) -> None:
        """Sets the time of modification, in Unix seconds."""
        await self._op("utimes", path, mtimeMs=mtime * 1000)

    async def truncate(self, path: StrPath, size: int = 0, *, if_match: str | None = None) -> None:
        await self._op("truncate", path, if_match, size=size)

    async def edit(self, path: StrPath, old: str, new: str, *, all: bool = False, if_match: str | None = None) -> int:
        """Replaces text that occurs once, or with `all` wherever it occurs. Returns how often it did."""
        return int((await self._op("edit", path, if_match, oldText=old, newText=new, all=all))["replacements"])

    async def lock(self, path: StrPath, ttl: Duration = "30s") -> Lock:
        """Takes or renews the lock on a file, so that nobody else can change it."""
        return parse(Lock, await self._transport.call("PUT", f"/locks{url_path(path)}", given(ttl=ttl)))

    async def unlock(self, path: StrPath) -> None:
        await self._transport.call("DELETE", f"/locks{url_path(path)}")

    def watch(self, path: StrPath = "/", *, after: int | None = None) -> AsyncSubscription[FileEvent]:
        """The changes at or below `path`, from now on or `after` an event's `seq`."""
        return AsyncSubscription(self._transport, FileEvent, {"prefix": path_of(path)}, after)

    async def _op(self, op: str, path: StrPath, if_match: str | None = None, **details: object) -> dict[str, int]:
        body = given(op=op, path=path_of(path), **details)
        return dict(await self._transport.call("POST", "/ops", body, headers={"if-match": if_match}))


def _replaceable(local: StrPath) -> tuple[bytes, int]:
    """The real path to write, and the mode to give it. A private file must not be replaced by a public one."""
    target = os.fsencode(os.path.realpath(local))
    if os.path.isfile(target):
        return target, os.stat(target).st_mode & 0o777
    if os.path.exists(target) or not os.path.isdir(os.path.dirname(target)):
        raise invalid(f"No file can be written at {local}.", "Name a regular file, in a directory that exists.")
    return target, 0o666
