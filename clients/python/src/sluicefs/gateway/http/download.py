"""One version of a file. If the connection breaks, the download goes on from the next byte."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

import httpx

from ...errors import SluiceError, UnavailableError, bad_answer, invalid
from ...models import Progress
from .transport import Transport
from .wire import failure_of, url_path


@dataclass
class Download:
    transport: Transport
    path: str
    etag: str | None = None
    offset: int = 0
    length: int | None = None
    on_progress: Progress | None = None
    snapshot: int | None = None
    """Where an extract finds the last whole version of an unfinished file."""

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        if self.offset < 0 or (self.length or 0) < 0:
            raise invalid("An offset or a length can't be negative.")
        received, failures, total = 0, 0, None
        while True:
            try:
                response = await self._request(self.offset + received)
                if response is None:
                    return
                if total is None and "content-encoding" not in response.headers:
                    total = int(response.headers.get("content-length", 0)) or None
                async with aclosing(self.transport.pieces(response)) as pieces:
                    async for whole in pieces:
                        piece = whole if self.length is None else whole[: self.length - received]
                        if not piece:
                            return
                        received, failures = received + len(piece), 0
                        if self.on_progress:
                            self.on_progress(received, total)
                        yield piece
                return
            except UnavailableError as error:
                # Without a tag, the rest could be of another version.
                if received and self.etag is None:
                    raise
                failures = await self.transport.back_off(error, failures)

    async def _request(self, start: int) -> httpx.Response | None:
        """Returns nothing if the file ends before `start`."""
        transport = self.transport
        # HTTP has no empty range, so a length of 0 asks for a byte, and fails as a read would.
        last = "" if self.length is None else max(start, self.offset + self.length - 1)
        # Compressed, a small piece could swell to any size in memory.
        headers = {"range": f"bytes={start}-{last}" if start or last != "" else None, "accept-encoding": "identity"}
        route = ("/files" if self.snapshot is None else "/extract") + url_path(self.path)
        try:
            query = {"snapshot": self.snapshot, "redirect": True}
            response = await transport.request("GET", route, query, {**headers, "if-match": self.etag})
        except SluiceError as error:
            if error.status == 416:
                return None
            raise
        self.etag = self.etag or response.headers.get("etag", "").removeprefix("W/") or None
        if response.status_code == 307 and "location" in response.headers:
            await transport.read(response)
            response = await transport.request_without_token("GET", response.headers["location"], headers)
        if not response.is_success:
            raise failure_of(response, await transport.read(response))
        sent = response.headers.get("content-range", "") if response.status_code == 206 else "bytes 0-"
        if not sent.startswith(f"bytes {start}-"):
            await transport.runtime.release(response)
            raise bad_answer("is not the range that was asked for")
        return response
