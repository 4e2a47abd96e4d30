"""The messages of `sluice serve python`. `src/server/python/wire.ts` is the other end."""

import io
import json
import os
import struct
from typing import IO, Any

from .errors import ErrnoException, WorkspaceError

# The lengths of a message's JSON and of its raw content.
_PREFIX = struct.Struct(">QQ")
# More than the longest string that Node can make.
_MAX_JSON_BYTES = 2**31


def _to_json(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"A workspace's call can't take {type(value).__name__} here.")


def encode_call(call: str, *values: object) -> bytes:
    return json.dumps({"call": call, "values": values}, default=_to_json, allow_nan=False).encode()


def send(stream: IO[bytes], request: bytes, content: bytes) -> None:
    stream.write(_PREFIX.pack(len(request), len(content)) + request)
    stream.write(content)
    stream.flush()


def receive(stream: IO[bytes]) -> Any:
    """Returns a call's result, or the bytes that came ahead of it. Raises the call's error, or `EOFError`."""
    # Unlike a join of the pieces, this holds a file only once.
    content: io.BytesIO | None = None
    while True:
        json_size, content_size = _PREFIX.unpack(_read(stream, _PREFIX.size))
        if json_size > _MAX_JSON_BYTES:
            raise EOFError("It printed something that is no answer.")
        answer = json.loads(_read(stream, json_size))
        if "error" in answer:
            raise _to_exception(answer["error"])
        if "result" in answer:
            return content.getvalue() if content else answer["result"]
        content = content or io.BytesIO()
        content.write(_read(stream, content_size))


def _read(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _to_exception(error: dict[str, str]) -> Exception:
    code, message = error["code"], error["message"]
    if "syscall" in error:
        exception = ErrnoException(code, error["syscall"], error["path"])
        exception.args = (message,)
        return exception
    if code == "ERR_INVALID_ARG_TYPE":
        return TypeError(message)
    return ValueError(message) if code == "usage" else WorkspaceError(message, code)
