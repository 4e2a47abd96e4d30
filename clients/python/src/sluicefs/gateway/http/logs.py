"""httpx logs each URL at INFO, and a signed one would let the log's readers use it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import httpx

_signed: ContextVar[httpx.URL | None] = ContextVar("signed", default=None)


@contextmanager
def unlogged_query(url: httpx.URL) -> Iterator[None]:
    previous = _signed.set(url)
    try:
        yield
    finally:
        _signed.reset(previous)


def _drop_query(record: logging.LogRecord) -> bool:
    url = _signed.get()
    if url is not None and isinstance(record.args, tuple):
        record.args = tuple(url.copy_with(query=None) if each is url else each for each in record.args)
    return True


logging.getLogger("httpx").addFilter(_drop_query)
