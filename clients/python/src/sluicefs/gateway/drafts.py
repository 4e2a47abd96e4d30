"""A local file that appears whole or not at all."""

import hashlib
import os
import secrets
import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import IO

from .http.runtime import Runtime


class Draft:
    """A file under a temporary name, in the directory at `path`, or in the open `directory`.

    Its steps run on other threads, which go on after a cancellation. The lock keeps them from outliving `discard`.
    """

    def __init__(self, runtime: Runtime, path: bytes = b"", directory: int | None = None) -> None:
        self.name = os.path.join(path, f".sluice-{secrets.token_hex(6)}.tmp".encode())
        self.size = 0
        self.digest = hashlib.sha256()
        self._runtime, self._directory = runtime, directory
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._is_discarded = False

    async def fill(self, pieces: AsyncGenerator[bytes, None], mode: int) -> None:
        """Returns once the bytes are on the disk."""
        async with aclosing(pieces):
            await self._runtime.offload(partial(self._open, mode))
            async for piece in pieces:
                await self._runtime.offload(partial(self._write, piece))
        await self._runtime.offload(self._flush)

    def _open(self, mode: int) -> None:
        with self._lock:
            if not self._is_discarded:
                opener = partial(os.open, mode=mode, dir_fd=self._directory)
                self._file = open(self.name, "xb", opener=opener)  # noqa: SIM115

    def _write(self, piece: bytes) -> None:
        assert self._file
        self._file.write(piece)
        self.digest.update(piece)
        self.size += len(piece)

    def _flush(self) -> None:
        assert self._file
        with self._lock, self._file as file:
            file.flush()
            os.fsync(file.fileno())

    def discard(self) -> None:
        """Does nothing to a draft that has been renamed."""
        with self._lock:
            self._is_discarded = True
            if self._file:
                with suppress(OSError):
                    self._file.close()
            with suppress(FileNotFoundError):
                os.unlink(self.name, dir_fd=self._directory)
