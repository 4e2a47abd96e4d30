"""Copies `output/` to a local directory, and then tells the gateway which versions are safe there."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from ...errors import NotFoundError, StaleError, bad_answer
from ...models import Extracted, ExtractResult, Progress, Skipped
from ..drafts import Draft
from ..http.download import Download
from ..http.transport import Transport
from ..http.wire import StrPath, given, parse
from .destination import Destination, Output, Present, Skip
from .lanes import copy_all

# Keeps a receipt within what the gateway takes as one body.
RECEIPT_FILES = 500
NOT_OURS = "the destination has a file of that name that no extract put there, or that was changed since"


@dataclass(frozen=True)
class _Listing:
    files: list[Output]
    skipped: list[Skipped]


@dataclass(frozen=True)
class _Copy:
    entry: Output
    file: Extracted
    stamp: object
    """Of the file that was put in place. None if the same was there already."""


@dataclass
class Extract:
    transport: Transport
    takes_unfinished: bool
    force: bool
    on_progress: Progress | None
    _skipped: list[Skipped] = field(default_factory=list)
    _delivered: set[tuple[object, ...]] | None = None

    async def into(self, directory: StrPath, overwrite: bool) -> ExtractResult:
        runtime = self.transport.runtime
        listing = await self._list()
        self._skipped += listing.skipped
        to = await runtime.offload(partial(Destination, directory))
        directories, contents = await runtime.offload(partial(self._prepare, to, listing.files))
        results = copy_all(runtime, contents, partial(self._copy, to, overwrite), self.on_progress)
        copies = sorted([copy async for copy in results if copy], key=lambda copy: copy.entry.path)
        await runtime.offload(partial(to.flush, directories))
        recorded, task_ended = await self._acknowledge(copies)
        if refused := [copy for copy in copies if copy.entry.path not in recorded]:
            await self._explain(to, refused)
        files = [copy.file for copy in copies if copy.entry.path in recorded]
        return ExtractResult(files=files, skipped=self._skipped, task_ended=task_ended)

    async def _list(self) -> _Listing:
        query = {"partial": self.takes_unfinished or None}
        return parse(_Listing, await self.transport.call("GET", "/extract", query=query))

    def _skip(self, entry: Output, why: Skip) -> None:
        self._skipped.append(Skipped(path=entry.path, reason=why.reason, cure=why.cure))

    def _prepare(self, to: Destination, entries: list[Output]) -> tuple[list[Output], list[Output]]:
        """Makes the directories. Returns them, and the files and links that may be copied."""
        directories, contents = list[Output](), list[Output]()
        for entry in entries:
            try:
                to.check(entry)
                if entry.type == "directory":
                    to.make_directory(entry)
                (directories if entry.type == "directory" else contents).append(entry)
            except Skip as why:
                self._skip(entry, why)
        return directories, contents

    async def _copy(self, to: Destination, overwrite: bool, entry: Output, report: Progress | None) -> _Copy | None:
        runtime = self.transport.runtime
        try:
            parent = await runtime.offload(partial(to.open_directory, entry.names[:-1]))
            draft = Draft(runtime, directory=parent)
            try:
                if entry.type == "symlink":
                    await runtime.offload(partial(to.make_link, entry, draft))
                else:
                    # Never setuid or writable by all, and its owner can always read it.
                    await draft.fill(self._content(entry, report), entry.mode & 0o775 | 0o400)
                sha256 = draft.digest.hexdigest()
                file = Extracted(path=entry.path, destination=to.path_of(entry), size=draft.size, sha256=sha256)
                present = None if overwrite else await runtime.offload(partial(to.present, entry))
                if present and (present.sha256, present.is_link) == (sha256, entry.type == "symlink"):
                    await runtime.offload(partial(to.keep, entry))
                    return _Copy(entry, file, None)
                if present and present.stamp and not await self._was_delivered(file, present):
                    raise Skip(NOT_OURS, "overwrite")
                return _Copy(entry, file, await runtime.offload(partial(to.place, entry, draft, present)))
            finally:
                await runtime.offload(partial(_clear_away, draft, parent))
        except Skip as why:
            self._skip(entry, why)
            return None

    async def _content(self, entry: Output, report: Progress | None) -> AsyncGenerator[bytes, None]:
        download = Download(self.transport, entry.path, entry.etag, on_progress=report, snapshot=entry.snapshot)
        size = 0
        try:
            async with aclosing(download.pieces()) as pieces:
                async for piece in pieces:
                    size += len(piece)
                    if size > entry.size:
                        break
                    yield piece
        except (StaleError, NotFoundError):
            raise Skip("it is still being changed") from None
        if size != entry.size:
            raise bad_answer(f"has another length than the {entry.size} bytes that were listed for {entry.path!r}")

    async def _was_delivered(self, file: Extracted, present: Present) -> bool:
        """Whether the log has an extract that left these very contents in this place."""
        if self._delivered is None:
            events = self.transport.pages("/audit", "events", {"op": "extract"})
            self._delivered = {(event.get("destination"), event.get("sha256")) async for event in events}
        return present.sha256 is not None and (file.destination, present.sha256) in self._delivered

    async def _acknowledge(self, copies: list[_Copy]) -> tuple[set[str], bool]:
        """Returns the paths that the gateway has recorded, and whether the task has ended."""
        recorded: set[str] = set()
        for first in range(0, max(len(copies), 1), RECEIPT_FILES):
            files = [
                given(path=copy.entry.path, etag=copy.entry.etag, snapshot=copy.entry.snapshot)
                | {"sha256": copy.file.sha256, "destination": copy.file.destination}
                for copy in copies[first : first + RECEIPT_FILES]
            ]
            # Only the last receipt may end the task.
            end = first + RECEIPT_FILES >= len(copies)
            receipt = given(files=files, earlierFiles=first, partial=self.takes_unfinished, end=end, force=self.force)
            answer = await self.transport.call("POST", "/extract", receipt)
            recorded.update(answer["recorded"])
        return recorded, answer["taskEnded"] is True

    async def _explain(self, to: Destination, refused: list[_Copy]) -> None:
        """If the gateway still has the version that it would not record, then the copy's hash was wrong."""
        current = {(entry.path, entry.etag) for entry in (await self._list()).files}
        for copy in refused:
            if (copy.entry.path, copy.entry.etag) in current:
                await self.transport.runtime.offload(partial(to.withdraw, copy.entry, copy.stamp))
                self._skip(copy.entry, Skip("what arrived doesn't have the SHA-256 that the gateway knows"))
            else:
                self._skip(copy.entry, Skip("it has changed since it was copied"))


def _clear_away(draft: Draft, parent: int) -> None:
    try:
        draft.discard()
    finally:
        os.close(parent)
