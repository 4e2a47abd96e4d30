"""The `sluice` process that has a workspace open.

A thread makes the calls, one at a time and in order. So no cancellation or Ctrl-C can cut a message in two, and a
workspace belongs to no event loop.
"""

import asyncio
import atexit
import contextlib
import os
import queue
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from concurrent.futures import Future
from typing import IO, Any, NamedTuple, cast

from . import _wire
from .errors import WorkspaceError

_INSTALL = "Install it with Node 20 or later: npm install -g sluicefs. Or set SLUICE_COMMAND to its path."
_SHOWN_OUTPUT_BYTES = 2000


def _find_command() -> list[str]:
    given = os.environ.get("SLUICE_COMMAND", "").strip() or "sluice"
    try:
        name, *arguments = [given] if shutil.which(given) else shlex.split(given)
    except ValueError as error:
        raise WorkspaceError(f"SLUICE_COMMAND is no command line: {error}.", "no-command") from None
    program = shutil.which(name)
    if program is None:
        raise WorkspaceError(
            f"A local workspace needs the sluice command, and {name} was not found. {_INSTALL}", "no-command"
        )
    return [program, *arguments]


def _start(command: list[str], log: IO[bytes]) -> tuple["subprocess.Popen[bytes]", IO[bytes], IO[bytes]]:
    """Returns the process, its input and its output. It is kept from the terminal's Ctrl-C, and ends with its input."""
    if sys.platform == "win32":
        # There a socket can't be a process's input.
        pipe, flags = subprocess.PIPE, subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, creationflags=flags)
        return process, cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    # A pair has no address, so nobody else can connect.
    ours, theirs = socket.socketpair()
    with ours, theirs:
        # `socket.setdefaulttimeout` would have made it non-blocking.
        ours.setblocking(True)
        end = theirs.fileno()
        process = subprocess.Popen(command, stdin=end, stdout=end, stderr=log, start_new_session=True)
        return process, ours.makefile("wb"), ours.makefile("rb")


class _Call(NamedTuple):
    request: bytes
    content: bytes
    answer: "Future[Any]"


class _Worker:
    def __init__(self) -> None:
        command = [*_find_command(), "serve", "python"]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `_end` closes it
        try:
            self._process, self._input, self._output = _start(command, self._log)
        except OSError as error:
            self._log.close()
            raise WorkspaceError(f"{command[0]} can't be started ({error}). {_INSTALL}", "no-command") from None
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        # Reentrant, since the garbage collector may call `stop` anywhere.
        self._lock = threading.RLock()
        self._is_stopping = False
        self._loss: str | None = None
        self.is_inherited = False
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        _workers.add(self)
        threading.Thread(target=self._run, name="sluice", daemon=True).start()

    def submit(self, request: bytes, content: bytes) -> "Future[Any]":
        if self.is_inherited:
            raise WorkspaceError("This workspace was opened before a fork. Open it again in this process.", "closed")
        with self._lock:
            if self._is_stopping:
                raise WorkspaceError("This workspace is closed. Open it again.", "closed")
            call = _Call(request, content, Future())
            self._calls.put(call)
        return call.answer

    def stop(self) -> None:
        """The calls made so far are still carried out."""
        with self._lock:
            self._is_stopping = True
            self._calls.put(None)

    def disown(self) -> None:
        """In a forked process, whose copy of the socket would keep the child alive after its program."""
        self.is_inherited = True
        self._lock = threading.RLock()
        with open(os.devnull, "r+b") as nothing, contextlib.suppress(ValueError):
            os.dup2(nothing.fileno(), self._input.fileno(), inheritable=False)

    def _run(self) -> None:
        while call := self._calls.get():
            if call.answer.set_running_or_notify_cancel():
                try:
                    call.answer.set_result(self._exchange(call.request, call.content))
                except Exception as error:
                    call.answer.set_exception(error)
            # A file's bytes must not stay in memory until the next call.
            del call
        try:
            if self._loss is None:
                try:
                    self._exchange(_wire.encode_call("close"), b"")
                finally:
                    self._end()
            self.ended.set_result(None)
        except Exception as error:
            self.ended.set_exception(error)
        _workers.discard(self)

    def _exchange(self, request: bytes, content: bytes) -> Any:
        if self._loss is None:
            try:
                _wire.send(self._input, request, content)
                return _wire.receive(self._output)
            except (EOFError, OSError, MemoryError) as error:
                said = self._end() or str(error) or type(error).__name__
                self._loss = f"The sluice process ended with status {self._process.returncode} ({said})."
        raise WorkspaceError(f"{self._loss} Open the workspace again, or update sluice if it is old.", "ended")

    def _end(self) -> str:
        """Waits for the process to end, and returns the last that it printed."""
        if self._log.closed:
            return ""
        for stream in (self._input, self._output):
            with contextlib.suppress(OSError):
                stream.close()
        self._process.wait()
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _SHOWN_OUTPUT_BYTES))
            return log.read().decode(errors="replace").strip()


_workers: set[_Worker] = set()


@atexit.register
def _close_all() -> None:
    """Once Python has ended, each workspace is free and one whole file."""
    workers = list(_workers)
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.ended.exception()


def _disown_all() -> None:
    while _workers:
        _workers.pop().disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)


class Child:
    """The process ends at `close`, when this object is collected, or with Python."""

    def __init__(self) -> None:
        self._worker = _Worker()
        # The program's own exit handlers may still use the workspace, so the exit is left to `_close_all`.
        weakref.finalize(self, self._worker.stop).atexit = False  # type: ignore[misc]

    async def call(self, name: str, *values: object, content: bytes = b"") -> Any:
        """A cancelled call is dropped if it has not begun, and otherwise completes."""
        return await asyncio.wrap_future(self._worker.submit(_wire.encode_call(name, *values), content))

    def abandon(self) -> None:
        self._worker.stop()

    async def close(self) -> None:
        if not self._worker.is_inherited:
            self._worker.stop()
            await asyncio.wrap_future(self._worker.ended)
