"""A write. A large file goes straight to the blob store, in parts, and a part that has arrived is never sent again."""

import re
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

from ...errors import SluiceError, UnavailableError, bad_answer
from ...models import Progress, WorkspaceInfo
from .sources import Slice
from .transport import Headers, Transport, transient
from .wire import failure_of, given, parse, segment, url_path

PART_BYTES = 8 * 2**20
MAX_PARTS = 10_000
PARTS_AT_ONCE = 2
# A cancellation or Ctrl-C waits for this, and its cause may be a gateway that hangs.
ABORT_TIMEOUT = 2.0
CUT_SHORT = re.compile(rb"<Code>(RequestTimeout|IncompleteBody)<")


@dataclass(frozen=True)
class Write:
    transport: Transport
    path: str
    source: Slice
    conditions: Headers
    mode: int | None = None
    on_progress: Progress | None = None
    append: bool = False
    inject: str | None = None
    """Makes the write an inject, and names the file's source for the log."""

    async def send(self) -> Any:
        """Returns the file's stat as the gateway spells it. That of an inject has the `sha256`."""
        connection = self.transport.connection
        if connection.large_file_bytes is None:
            connection.large_file_bytes = parse(WorkspaceInfo, await self.transport.call("GET")).large_file_bytes
        limit = connection.large_file_bytes
        return await (self._in_parts() if self.source.size > limit and not self.append else self._directly(limit))

    def _report(self, sent: int) -> None:
        if self.on_progress:
            self.on_progress(sent, self.source.size)

    async def _directly(self, limit: int) -> Any:
        route = ("/files" if self.inject is None else "/inject") + url_path(self.path)
        mode = None if self.mode is None else f"{self.mode:o}"
        query = {"mode": mode, "append": self.append or None, "source": self.inject}
        sent = 0
        while True:
            body = self.source.part(sent, max(limit, 1))
            headers = None if sent else self.conditions
            stat = await self.transport.call("PUT", route, query=query, headers=headers, body=body)
            sent += body.size
            self._report(sent)
            if sent == self.source.size:
                return stat

    async def _in_parts(self) -> Any:
        transport, size = self.transport, self.source.size
        part_bytes = max(PART_BYTES, -(-size // MAX_PARTS))
        sha256 = await self.source.sha256()
        wanted = given(path=self.path, size=size, sha256=sha256, mode=self.mode, inject=self.inject)
        wanted |= given(partBytes=part_bytes if size > part_bytes else None)
        offer = await transport.call("POST", "/uploads", wanted, headers=self.conditions)
        route = f"/uploads/{segment(offer['id'])}"
        try:
            await self._send_parts(route, offer, part_bytes)
            stat = await transport.call("POST", f"{route}/commit", headers=self.conditions, work_bytes=size)
        except BaseException:
            # Gives the quota back now. Otherwise that happens when the upload expires.
            with suppress(SluiceError):
                await transport.read(await replace(transport, timeout=ABORT_TIMEOUT).request("DELETE", route))
            raise
        return {**stat, "sha256": sha256}

    async def _send_parts(self, route: str, offer: Any, part_bytes: int) -> None:
        bodies = [self.source.part(offset, part_bytes) for offset in range(0, self.source.size, part_bytes)]
        failures = 0
        while True:
            parts = offer.get("parts", [offer])
            if len(parts) != len(bodies):
                raise bad_answer("has the wrong number of parts")
            missing = [(part, body) for part, body in zip(parts, bodies, strict=True) if not part["done"]]
            sent = self.source.size - sum(body.size for _, body in missing)
            self._report(sent)
            puts = (self._put(part, body) for part, body in missing)
            try:
                async with aclosing(self.transport.runtime.side_by_side(puts, PARTS_AT_ONCE)) as sizes:
                    async for size in sizes:
                        sent, failures = sent + size, 0
                        self._report(sent)
                return
            except UnavailableError as error:
                failures = await self.transport.back_off(error, failures)
            offer = await self.transport.call("GET", route)

    async def _put(self, part: Any, body: Slice) -> int:
        response = await self.transport.request_without_token("PUT", part["url"], part["headers"], body)
        answer = await self.transport.read(response)
        if response.is_success:
            return body.size
        error = failure_of(response, answer)
        # S3 answers 400 to a body that stalled or was cut, and 403 to an expired URL. The next attempt has a fresh URL.
        raise transient(error) if response.status_code in (403, 500) or CUT_SHORT.search(answer) else error
