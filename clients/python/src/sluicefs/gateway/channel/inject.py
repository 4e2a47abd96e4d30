"""Copies local files into `input/`, by the rules of `sluice inject`."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

from ...errors import NotFoundError, SluiceError, invalid
from ...models import Injected, Progress
from ..files import AsyncFiles
from ..http.sources import source_of
from ..http.transport import Transport
from ..http.upload import Write
from ..http.wire import StrPath
from .home import may_be_within, sluice_home
from .lanes import copy_all


@dataclass(frozen=True)
class _Item:
    path: str
    source: str
    mode: int
    size: int
    target: str | None


def _walk(source: str, path: str, home: str) -> Iterator[_Item]:
    """Parents come before their children."""
    waiting = [(source, path)]
    while waiting:
        source, path = waiting.pop()
        found = os.lstat(source)
        if stat.S_ISREG(found.st_mode):
            _open(source).close()
        elif stat.S_ISDIR(found.st_mode):
            for name in sorted(os.listdir(source), reverse=True):
                if name != ".agentfs" and not may_be_within(os.path.join(source, name), home):
                    waiting.append((os.path.join(source, name), f"{path}/{name}"))
        elif not stat.S_ISLNK(found.st_mode):
            raise invalid(f"Cannot inject {source}: it is a pipe, a socket or a device. Nothing was injected.")
        target = os.readlink(source) if stat.S_ISLNK(found.st_mode) else None
        yield _Item(path, source, found.st_mode, found.st_size, target)


def _list(sources: Sequence[StrPath]) -> list[_Item]:
    """Finds everything first, so that a wrong path changes nothing."""
    home, items, names = sluice_home(), list[_Item](), {""}
    for source in sources:
        name = os.path.basename(os.path.abspath(source)) if os.fspath(source) else ""
        # A link that is named is followed. Links inside a directory stay links.
        real = os.path.realpath(source)
        if name in names:
            raise invalid(f"Cannot inject {source}: each input needs a name of its own. Nothing was injected.")
        if may_be_within(real, home):
            raise invalid(f"Cannot inject {source}: it is one of Sluice's own files. Nothing was injected.")
        names.add(name)
        items += _walk(real, f"/input/{name}", home)
    return items


def _open(source: str) -> IO[bytes]:
    return open(source, "rb", opener=lambda path, flags: os.open(path, flags | getattr(os, "O_NOFOLLOW", 0)))


async def _make_node(fs: AsyncFiles, item: _Item) -> None:
    """Makes a directory or a link. A link left in `input/` is replaced, so that it can't send a file elsewhere."""
    with suppress(NotFoundError):
        if (await fs.stat(item.path, follow_symlinks=False)).type == "directory" and item.target is None:
            return
        await fs.remove(item.path)
    if item.target is None:
        await fs.mkdir(item.path, mode=item.mode & 0o777 | 0o700)
    else:
        await fs.symlink(item.target, item.path)


async def inject(transport: Transport, sources: Sequence[StrPath], on_progress: Progress | None) -> list[Injected]:
    runtime, fs = transport.runtime, AsyncFiles(transport)

    async def send(file: _Item, report: Progress | None) -> Injected:
        with await runtime.offload(partial(_open, file.source)) as opened:
            async with source_of(runtime, opened) as source:
                write = Write(transport, file.path, source, {}, file.mode & 0o777, report, inject=file.source)
                try:
                    sent = await write.send()
                except SluiceError as error:
                    # The gateway refuses to inject over a link.
                    if error.code != "ELOOP" or (await fs.stat(file.path, follow_symlinks=False)).type != "symlink":
                        error.filename = error.filename or file.source
                        raise
                    await fs.remove(file.path)
                    sent = await write.send()
                return Injected(path=file.path, source=file.source, size=source.size, sha256=sent["sha256"])

    items = await runtime.offload(partial(_list, sources))
    for item in items:
        if not stat.S_ISREG(item.mode):
            await _make_node(fs, item)
    files = [item for item in items if stat.S_ISREG(item.mode)]
    injected = {each.path: each async for each in copy_all(runtime, files, send, on_progress)}
    return [injected[file.path] for file in files]
