"""All that differs between the async client and the blocking one.

The client's coroutines wait only through a `Runtime`. `Blocking` never suspends them, so `finish` can run them to their
end without an event loop.
"""

import asyncio
import concurrent.futures
import os
import socket
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from contextlib import aclosing, suppress
from itertools import islice
from typing import Any, Protocol, TypeVar

import httpx
from httpx_sse import EventSource, ServerSentEvent

T = TypeVar("T")
Work = Coroutine[Any, Any, T]
Body = bytes | AsyncGenerator[bytes, None] | None

PIECE_BYTES = 2**18


class Runtime(Protocol):
    @property
    def client(self) -> httpx.Client | httpx.AsyncClient: ...

    def content(self, body: Body) -> Any:
        """The body as the client takes it."""

    async def send(self, request: httpx.Request) -> httpx.Response:
        """Leaves the answer's body unread, and follows no redirect."""

    def pieces(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...

    def events(self, response: httpx.Response) -> AsyncGenerator[ServerSentEvent, None]: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def close(self) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """For work on the disk. It is done even if the caller is cancelled."""

    def side_by_side(self, works: Iterable[Work[T]], width: int) -> AsyncGenerator[T, None]:
        """Yields results as they come. After a failure no more is begun, and nothing is left running."""


def finish(work: Work[T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise TypeError("Gateway can't wait for an async source. Use AsyncGateway.")


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while True:
            yield finish(items.__anext__())
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


class Blocking:
    def __init__(self, make_client: Callable[[], httpx.Client]) -> None:
        self._make_client = make_client
        self._client, self._pid = make_client(), os.getpid()

    @property
    def client(self) -> httpx.Client:
        # After a fork, two processes on one connection would read each other's answers.
        if self._pid != os.getpid():
            self._client, self._pid = self._make_client(), os.getpid()
        return self._client

    def content(self, body: Body) -> Any:
        return iterate(body) if isinstance(body, AsyncGenerator) else body

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.client.send(request, stream=True, auth=None, follow_redirects=False)

    async def pieces(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        for piece in response.iter_bytes(PIECE_BYTES):
            yield piece

    async def events(self, response: httpx.Response) -> AsyncGenerator[ServerSentEvent, None]:
        for event in EventSource(response).iter_sse():
            yield event

    async def release(self, response: httpx.Response) -> None:
        stream = response.extensions.get("network_stream")
        if stream and not response.is_closed and response.http_version == "HTTP/1.1" and self._pid == os.getpid():
            # Closing alone would not wake a thread that waits for the next event.
            with suppress(OSError):
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        response.close()

    async def close(self) -> None:
        self.client.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def side_by_side(self, works: Iterable[Work[T]], width: int) -> AsyncGenerator[T, None]:
        waiting = iter(works)
        running: set[concurrent.futures.Future[T]] = set()
        with concurrent.futures.ThreadPoolExecutor(width, "sluice") as pool:
            while running := running | {pool.submit(finish, work) for work in islice(waiting, width - len(running))}:
                done, running = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
                for future in done:
                    yield future.result()


class Asyncio:
    def __init__(self, client: httpx.AsyncClient) -> None:
        self.client = client

    def content(self, body: Body) -> Any:
        return body

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.client.send(request, stream=True, auth=None, follow_redirects=False)

    async def pieces(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        async for piece in response.aiter_bytes(PIECE_BYTES):
            yield piece

    async def events(self, response: httpx.Response) -> AsyncGenerator[ServerSentEvent, None]:
        async with aclosing(EventSource(response).aiter_sse()) as events:
            async for event in events:
                yield event

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def close(self) -> None:
        await self.client.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, work))

    async def side_by_side(self, works: Iterable[Work[T]], width: int) -> AsyncGenerator[T, None]:
        waiting = iter(works)
        running: set[asyncio.Task[T]] = set()
        try:
            while running := running | {asyncio.create_task(work) for work in islice(waiting, width - len(running))}:
                done, _ = await asyncio.wait(running, return_when="FIRST_COMPLETED")
                for task in done:
                    running.remove(task)
                    yield task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
