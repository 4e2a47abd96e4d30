"""How names, values and failures are spelled over HTTP."""

import dataclasses
import functools
import json
import os
import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from types import EllipsisType
from typing import Any, TypeVar, get_args, get_origin
from urllib.parse import quote

import httpx

from ...errors import SluiceError, bad_answer, failure, invalid

T = TypeVar("T")
StrPath = str | os.PathLike[str]

# For an answer without a problem document, as from a proxy or an object store.
_CODES_BY_STATUS = {401: "EACCES", 403: "EACCES", 404: "ENOENT", 412: "ESTALE", 413: "EFBIG", 416: "ERANGE"}


def name_bytes(text: str) -> bytes:
    """A name is bytes. Both Python and the gateway spell one that is not UTF-8 with lone surrogates."""
    return text.encode("utf-8", "surrogateescape")


def name_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def is_name(text: str) -> bool:
    """Escaped bytes could spell a name a second way, which no check on the text would know."""
    try:
        is_plain = name_text(name_bytes(text)) == text
    except UnicodeError:
        return False
    return is_plain and text not in ("", ".", "..") and "/" not in text and "\0" not in text


def segment(value: str | int) -> str:
    """One part of a route. The refused ones would lead the request to another route."""
    if value in ("", ".", ".."):
        raise invalid(f'No URL can hold the name "{value}".', "Choose another.")
    return quote(name_bytes(str(value)), safe="")


def path_of(path: StrPath) -> str:
    names = [name for name in os.fspath(path).split("/") if name not in ("", ".")]
    if ".." in names:
        raise invalid(f'The path {path!r} has a ".." in it.', "Give it from the workspace's root.")
    return "/" + "/".join(names)


def url_path(path: StrPath) -> str:
    return quote(name_bytes(path_of(path)))


def query_string(query: Mapping[str, object]) -> str:
    """Leaves out None, and repeats a name for each item of a list."""
    pairs = [(name, each) for name, value in query.items() for each in (value if isinstance(value, list) else [value])]
    text = "&".join(f"{name}={quote(name_bytes(_text(value)), safe='')}" for name, value in pairs if value is not None)
    return text and f"?{text}"


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def given(**fields: object) -> dict[str, object]:
    """A body of the fields that are not None."""
    return changes(**{name: value for name, value in fields.items() if value is not None})


def changes(**fields: object) -> dict[str, object]:
    """A body in which None means something, so that `...` leaves a field out."""
    return {name: _plain(value) for name, value in fields.items() if not isinstance(value, EllipsisType)}


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return dict(value) if isinstance(value, Mapping) else value


def to_json(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, separators=(",", ":")).encode()


def from_json(text: bytes | str) -> Any:
    try:
        return json.loads(text) if text else None
    except ValueError:
        raise bad_answer("is not JSON") from None


@functools.cache
def _fields(model: type) -> list[tuple[str, str, Any]]:
    fields = dataclasses.fields(model)
    return [(each.name, re.sub("_(.)", lambda found: found[1].upper(), each.name), each.type) for each in fields]


def parse(model: type[T], answer: Any) -> T:
    """Ignores the fields that a newer gateway has added."""
    try:
        values = {}
        for name, camel_name, kind in _fields(model):  # type: ignore[arg-type]
            if name in answer or camel_name in answer:
                values[name] = _converted(kind, answer.get(camel_name, answer.get(name)))
        return model(**values)
    except (TypeError, ValueError, AttributeError):
        raise bad_answer(f"is not a {model.__name__}") from None


def _converted(kind: Any, value: Any) -> Any:
    inner: Any = next(iter(get_args(kind)), kind)
    if value is not None and inner is datetime:
        return datetime.fromisoformat(value.replace("Z", "+00:00"))
    if get_origin(kind) is list and isinstance(inner, type) and dataclasses.is_dataclass(inner):
        return [parse(inner, each) for each in value]
    return value


def failure_of(response: httpx.Response, body: bytes) -> SluiceError:
    try:
        problem = json.loads(body)
    except ValueError:
        problem = None
    match problem:
        case {"code": str(code), "detail": str(detail)} if re.fullmatch("E[A-Z]+", code):
            cures = problem.get("cures")
            error = failure(code, detail, [str(cure) for cure in cures[:10]] if isinstance(cures, list) else [])
            if isinstance(problem.get("path"), str):
                error.filename = problem["path"]
        case _:
            code = _CODES_BY_STATUS.get(response.status_code, "EIO")
            error = failure(code, f"{origin(response.url)} answered {response.status_code}.")
    error.status, error.request_id = response.status_code, response.headers.get("x-request-id")
    return error


def origin(url: httpx.URL) -> str:
    """All that an error may say of a URL, since its query may hold a signature."""
    return f"{url.scheme}://{url.netloc.decode()}"
