"""Requests to a gateway, with retries that are safe. The token is sent to the gateway's routes and nowhere else."""

import random
import re
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import httpx

from ...errors import NotFoundError, SluiceError, UnavailableError, bad_answer, failure, invalid
from .logs import unlogged_query
from .runtime import Body, Runtime
from .sources import Slice
from .wire import failure_of, from_json, origin, parse, query_string, to_json

T = TypeVar("T")
Headers = Mapping[str, str | None]

RETRIES = 9
# An address that has never answered is more likely wrong than restarting.
RETRIES_BEFORE_CONTACT = 2
FIRST_PAUSE, MAX_PAUSE, MAX_RETRY_AFTER = 0.1, 5.0, 60.0
# Longer than an approval may take.
TIMEOUT = 90.0
CONNECT_TIMEOUT = 10.0
SLOWEST_BYTES_PER_SECOND = 8000
TRANSIENT_STATUSES = {408, 429, 502, 503, 504}
MAX_JSON_BYTES = 256 * 2**20


@dataclass
class Connection:
    """What all of one client's calls share."""

    runtime: Runtime
    token: str = field(repr=False)
    retries: int | None
    has_answered: bool = False
    large_file_bytes: int | None = None


def checked_url(text: str) -> str:
    """The error never quotes the URL, which might hold a token."""
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    is_plain = not (url.userinfo or url.query or url.fragment or "/v1/workspaces" in url.path)
    if url.scheme in ("http", "https") and url.host and is_plain:
        return origin(url) + url.raw_path.decode().rstrip("/?")
    cures = "Pass `url` or set SLUICE_URL.", "Leave out any user, password, workspace and query."
    raise invalid("The gateway's URL must look like http://HOST.", *cures)


def checked_token(token: str) -> str:
    """Otherwise httpx would quote the token in its error."""
    if isinstance(token, str) and re.fullmatch("[!-~]+", token):
        return token
    raise invalid("The token is missing, or is not one word of printable ASCII.", "Pass `token` or set SLUICE_TOKEN.")


def transient(cause: SluiceError, retry_after: float | None = None) -> SluiceError:
    """The same failure, as one that a retry may get past."""
    error = failure("EAGAIN", cause.detail, cause.cures)
    vars(error).update(status=cause.status, request_id=cause.request_id, retry_after=retry_after)
    return error


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.LocalProtocolError:
        raise invalid("A header of the request has characters that HTTP forbids.", "Check `if_match`.") from None
    except httpx.RequestError as error:
        cause = f"{origin(url)} did not answer: {str(error).rstrip('.') or type(error).__name__}."
        raise failure("EAGAIN", cause, ["Check the address, and that the server is running."]) from error


def _retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("retry-after", "")
    if text.isdecimal():
        return min(int(text), MAX_RETRY_AFTER)
    moment = parsedate_tz(text)
    return moment and min(mktime_tz(moment) - time.time(), MAX_RETRY_AFTER)


@dataclass(frozen=True)
class Transport:
    """The routes below one URL."""

    connection: Connection
    base: str
    headers: Headers = field(default_factory=dict)
    timeout: float = TIMEOUT

    @property
    def runtime(self) -> Runtime:
        return self.connection.runtime

    def below(self, route: str, headers: Headers | None = None) -> "Transport":
        return replace(self, base=self.base + route, headers={**self.headers, **(headers or {})})

    async def call(
        self,
        method: str,
        route: str = "",
        json: object = ...,
        *,
        query: Mapping[str, object] | None = None,
        headers: Headers | None = None,
        body: Slice | None = None,
        work_bytes: int = 0,
    ) -> Any:
        """Every attempt carries the same Idempotency-Key, so a change has one effect however often it is sent.

        `work_bytes` is how much the server must process before it answers. The timeout grows with it.
        """
        sent = {**(headers or {}), "idempotency-key": None if method == "GET" else str(uuid.uuid4())}
        content = body if json is ... else to_json(json)
        if content is not None:
            sent["content-type"] = "application/octet-stream" if json is ... else "application/json"

        async def attempt() -> Any:
            return await self._answer(await self.request(method, route, query, sent, content, work_bytes))

        return await self.retrying(attempt)

    async def delete(self, route: str = "", **query: object) -> None:
        """For routes that keep no record of a request: if a repeat finds nothing, an earlier attempt has done it."""
        attempts = 0

        async def attempt() -> None:
            nonlocal attempts
            attempts += 1
            await self._answer(await self.request("DELETE", route, query))

        try:
            await self.retrying(attempt)
        except NotFoundError:
            if attempts == 1:
                raise

    async def _answer(self, response: httpx.Response) -> Any:
        text = await self.read(response)
        if not response.is_success:
            raise bad_answer("is a redirect")
        return from_json(text)

    async def all(self, model: type[T], route: str, key: str, **query: object) -> list[T]:
        return [parse(model, each) async for each in self.pages(route, key, query)]

    async def pages(self, route: str, key: str, query: Mapping[str, object]) -> AsyncGenerator[Any, None]:
        """The items of a listing, through all of its pages."""
        while True:
            page = await self.call("GET", route, query=query)
            if not isinstance(page, dict) or not isinstance(page.get(key), list):
                raise bad_answer("is not a listing")
            for item in page[key]:
                yield item
            if page.get("next") is None:
                return
            if page["next"] == query.get("after"):
                raise bad_answer("lists the same page again")
            query = {**query, "after": page["next"]}

    async def request(
        self,
        method: str,
        route: str,
        query: Mapping[str, object] | None = None,
        headers: Headers | None = None,
        body: bytes | Slice | None = None,
        work_bytes: int = 0,
    ) -> httpx.Response:
        """One attempt. Returns a success or a redirect, which the caller must read or release."""
        sent = {**self.headers, **(headers or {}), "authorization": f"Bearer {self.connection.token}"}
        url = self.base + route + query_string(query or {})
        response = await self.request_without_token(method, url, sent, body, work_bytes)
        if response.is_error:
            raise failure_of(response, await self.read(response))
        return response

    async def request_without_token(
        self, method: str, url: str, headers: Headers, body: bytes | Slice | None = None, work_bytes: int = 0
    ) -> httpx.Response:
        """As for a signed URL. Raises only for the answers that a retry may get past."""
        target = httpx.URL(self.base).join(url) if url.startswith("/") else httpx.URL(url)
        if target.scheme not in ("http", "https"):
            raise bad_answer("names an address that is not HTTP")
        sent = {name.lower(): value for name, value in headers.items() if value is not None}
        content: Body = body.pieces() if isinstance(body, Slice) else body
        if isinstance(body, Slice):
            sent["content-length"] = str(body.size)
        seconds = self.timeout + work_bytes / SLOWEST_BYTES_PER_SECOND
        timeout = httpx.Timeout(seconds, connect=min(seconds, CONNECT_TIMEOUT))
        request = self.runtime.client.build_request(
            method, target, headers=sent, content=self.runtime.content(content), timeout=timeout
        )
        with reaching(target), unlogged_query(request.url):
            response = await self.runtime.send(request)
        self.connection.has_answered = True
        pause = _retry_after(response)
        if response.status_code in TRANSIENT_STATUSES or (response.is_error and pause is not None):
            raise transient(failure_of(response, await self.read(response)), pause)
        return response

    async def pieces(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            with reaching(response.url):
                async with aclosing(self.runtime.pieces(response)) as pieces:
                    async for piece in pieces:
                        yield piece
        finally:
            await self.runtime.release(response)

    async def read(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async with aclosing(self.pieces(response)) as pieces:
            async for piece in pieces:
                body += piece
                if len(body) > MAX_JSON_BYTES:
                    raise bad_answer("is over 256 MiB")
        return bytes(body)

    async def stream(self, route: str, **query: object) -> AsyncGenerator[bytes, None]:
        """An answer that can't be resumed, so it is retried only until it begins."""
        response = await self.retrying(lambda: self.request("GET", route, query, {"accept-encoding": "identity"}))
        if not response.is_success:
            await self.runtime.release(response)
            raise bad_answer("is a redirect")
        async with aclosing(self.pieces(response)) as pieces:
            async for piece in pieces:
                yield piece

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except UnavailableError as error:
                failures = await self.back_off(error, failures)

    async def back_off(self, error: UnavailableError, failures: int) -> int:
        """Waits before the next attempt and returns the new count of failures, or raises if there should be none."""
        retries = self.connection.retries
        if retries is None:
            retries = RETRIES if self.connection.has_answered else RETRIES_BEFORE_CONTACT
        if failures >= retries:
            raise error
        pause = min(FIRST_PAUSE * 2 ** min(failures, 10), MAX_PAUSE) * random.uniform(0.5, 1)
        await self.runtime.sleep(max(pause, error.retry_after or 0))
        return failures + 1
