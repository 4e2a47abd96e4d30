"""A workspace's keys and tool calls."""

from typing import Any

from ..errors import SluiceError
from ..models import ToolCall, ToolStats
from .http.transport import Transport
from .http.wire import given, parse, segment


async def _found(transport: Transport, route: str) -> Any:
    """Returns `...` for a missing record. A missing workspace has another code, and stays an error."""
    try:
        return await transport.call("GET", route)
    except SluiceError as error:
        if error.code != "ENODATA":
            raise
        return ...


class AsyncKeys:
    """A workspace's keys. Their values follow JSON's rules."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport.below("/kv")

    async def get(self, key: str, default: Any = None) -> Any:
        value = await _found(self._transport, f"/{segment(key)}")
        return default if value is ... else value

    async def set(self, key: str, value: object) -> None:
        await self._transport.call("PUT", f"/{segment(key)}", value)

    async def delete(self, key: str) -> None:
        await self._transport.call("DELETE", f"/{segment(key)}")

    async def list(self, prefix: str = "") -> dict[str, Any]:
        """The keys that begin with `prefix`, sorted, with their values."""
        return {
            each["key"]: each.get("value") async for each in self._transport.pages("", "entries", {"prefix": prefix})
        }


class AsyncToolCalls:
    """A workspace's tool calls. An agent sees only its own."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport.below("/tools")

    async def start(self, name: str, parameters: object = None) -> int:
        """Returns the id for `success` or `error`."""
        return int((await self._transport.call("POST", "", given(name=name, parameters=parameters)))["id"])

    async def success(self, id: int, result: object = None) -> None:
        await self._transport.call("PATCH", f"/{segment(id)}", given(result=result))

    async def error(self, id: int, error: str) -> None:
        await self._transport.call("PATCH", f"/{segment(id)}", {"error": error})

    async def record(
        self,
        name: str,
        started_at: float,
        completed_at: float,
        parameters: object = None,
        result: object = None,
        error: str | None = None,
    ) -> int:
        """Records a call that has ended. The times are Unix seconds."""
        body = given(name=name, parameters=parameters, result=result, error=error)
        body |= {"startedAt": started_at, "completedAt": completed_at}
        return int((await self._transport.call("POST", "", body))["id"])

    async def get(self, id: int) -> ToolCall | None:
        call = await _found(self._transport, f"/{segment(id)}")
        return None if call is ... else parse(ToolCall, call)

    async def get_by_name(self, name: str, limit: int = 10_000) -> list[ToolCall]:
        """The latest first."""
        return await self._transport.all(ToolCall, "", "calls", name=name, limit=limit)

    async def get_recent(self, since: float = 0, limit: int = 10_000) -> list[ToolCall]:
        """The calls since a time in Unix seconds, the latest first."""
        return await self._transport.all(ToolCall, "", "calls", since=since, limit=limit)

    async def get_stats(self) -> list[ToolStats]:
        return await self._transport.all(ToolStats, "/stats", "stats")
