"""A file's bytes, readable at any offset: an upload reads them to hash them, to send them, and again to retry."""

import hashlib
import io
import os
import stat
import tempfile
import threading
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

from ...errors import SluiceError, failure, invalid
from .runtime import Runtime

Content = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes] | AsyncIterable[bytes]

READ_BYTES = 2**20
STREAM_MEMORY_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Slice:
    runtime: Runtime
    read: Callable[[int, int], bytes]
    """Takes an offset and a length, and may block."""
    offset: int
    size: int

    def part(self, offset: int, size: int) -> "Slice":
        return replace(self, offset=self.offset + offset, size=min(size, self.size - offset))

    def _readers(self) -> Iterable[Callable[[], bytes]]:
        end = self.offset + self.size
        return (partial(self.read, at, min(READ_BYTES, end - at)) for at in range(self.offset, end, READ_BYTES))

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        for read in self._readers():
            yield await self.runtime.offload(read)

    async def sha256(self) -> str:
        digest = hashlib.sha256()
        for read in self._readers():
            await self.runtime.offload(partial(lambda read: digest.update(read()), read))
        return digest.hexdigest()


def _file_slice(runtime: Runtime, file: IO[bytes], start: int, version: Callable[[], object]) -> Slice:
    lock, first = threading.Lock(), version()

    def read(offset: int, length: int) -> bytes:
        with lock:
            file.seek(offset)
            data = file.read(length)
            if len(data) != length or version() != first:
                raise failure("ESTALE", "The local file changed while it was read.", ["Send it once it is complete."])
            return data

    return Slice(runtime, read, start, max(0, file.seek(0, os.SEEK_END) - start))


def _in_place(runtime: Runtime, content: object) -> Slice | None:
    """Only a plain file is read twice. Another stream's descriptor may hold other bytes, as that of a gzip does."""
    if not isinstance(content, io.BufferedReader | io.BufferedRandom) or not isinstance(content.raw, io.FileIO):
        return None
    content.flush()
    found = os.fstat(content.fileno())
    # A small file is cheap to copy, and in /proc and /sys its size is not true.
    if not stat.S_ISREG(found.st_mode) or found.st_size <= READ_BYTES:
        return None

    def version() -> object:
        now = os.fstat(content.fileno())
        return now.st_size, now.st_mtime_ns

    return _file_slice(runtime, content, content.tell(), version)


def _not_content(content: object) -> SluiceError:
    cure = "Give text, bytes, an open file or an iterable of bytes. `upload` takes a local path."
    return invalid(f"A {type(content).__name__} is not a file's content.", cure)


async def _pieces(runtime: Runtime, content: object) -> AsyncIterator[str | bytes | bytearray | memoryview]:
    if isinstance(content, AsyncIterable):
        async for piece in content:
            yield piece
    elif hasattr(content, "read"):
        while piece := await runtime.offload(partial(content.read, READ_BYTES)):
            yield piece
    # A dictionary or a data frame would give only its keys.
    elif isinstance(content, Iterable) and not hasattr(content, "keys"):
        pieces = iter(content)
        while (piece := await runtime.offload(partial(next, pieces, ...))) is not ...:
            if not isinstance(piece, str | bytes | bytearray | memoryview):
                raise _not_content(content)
            yield piece
    else:
        raise _not_content(content)


@asynccontextmanager
async def source_of(runtime: Runtime, content: Content) -> AsyncIterator[Slice]:
    if isinstance(content, str | bytes | bytearray | memoryview):
        data = memoryview(content.encode() if isinstance(content, str) else content)
        view = data.cast("B") if data.c_contiguous and data.nbytes else memoryview(data.tobytes())
        yield Slice(runtime, lambda offset, length: bytes(view[offset : offset + length]), 0, len(view))
    elif source := await runtime.offload(partial(_in_place, runtime, content)):
        yield source
    else:
        # A stream can be read only once, so it is kept.
        spool = tempfile.SpooledTemporaryFile(STREAM_MEMORY_BYTES)  # noqa: SIM115
        try:
            async for piece in _pieces(runtime, content):
                await runtime.offload(partial(spool.write, piece.encode() if isinstance(piece, str) else piece))
            yield _file_slice(runtime, spool, 0, lambda: None)
        finally:
            await runtime.offload(spool.close)
