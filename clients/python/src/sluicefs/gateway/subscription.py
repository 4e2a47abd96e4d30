from collections.abc import AsyncGenerator, Mapping
from typing import Generic, TypeVar

import httpx
from httpx_sse import ServerSentEvent

from ..errors import UnavailableError, failure
from .http.transport import Transport, reaching
from .http.wire import from_json, parse

T = TypeVar("T")


class AsyncSubscription(Generic[T]):
    """Events as they happen. None is lost when the connection has to be made again.

    It begins at `async with`, or else when the first event is asked for.
    """

    def __init__(self, transport: Transport, model: type[T], query: Mapping[str, object], after: int | None) -> None:
        self._transport, self._model, self._query = transport, model, query
        self._last_id = None if after is None else str(after)
        self._stream: tuple[httpx.Response, AsyncGenerator[ServerSentEvent, None]] | None = None
        self._is_closed = False

    async def __aenter__(self) -> "AsyncSubscription[T]":
        await self._transport.retrying(self._connect)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> "AsyncSubscription[T]":
        return self

    async def __anext__(self) -> T:
        while not self._is_closed:
            await self._transport.retrying(self._connect)
            try:
                return parse(self._model, from_json((await self._read()).data))
            except UnavailableError as error:
                if not self._is_closed:
                    await self._transport.back_off(error, 0)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        self._is_closed = True
        await self._disconnect()

    async def _connect(self) -> None:
        if self._stream:
            return
        response = await self._transport.request("GET", "/events", self._query, {"last-event-id": self._last_id})
        self._stream = response, self._transport.runtime.events(response)
        # The first event, `ready`, only says where the stream begins.
        await self._read()

    async def _read(self) -> ServerSentEvent:
        assert self._stream
        response, events = self._stream
        try:
            with reaching(response.url):
                async for event in events:
                    self._last_id = event.id or self._last_id
                    # A heartbeat comes as an event without data.
                    if event.data:
                        return event
            raise failure("EAGAIN", "The gateway ended the stream of events.")
        except BaseException:
            # After a cancellation too, as by `wait_for`, so that the next call goes on from the last event.
            await self._disconnect()
            raise

    async def _disconnect(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            await self._transport.runtime.release(stream[0])
