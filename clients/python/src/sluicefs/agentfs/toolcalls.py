import json
from dataclasses import dataclass
from typing import Any

from ..models import ToolCall
from .database import Connection, child_of
from .errors import WorkspaceError

__all__ = ["ToolCall", "ToolCallStats", "ToolCalls"]


@dataclass
class ToolCallStats:
    name: str
    total_calls: int
    successful: int
    failed: int
    avg_duration_ms: float


def _dump(value: object) -> str | None:
    return None if value is None else json.dumps(value)


def _to_call(found: dict[str, Any]) -> ToolCall:
    return ToolCall(**found | {name: json.loads(found[name]) for name in ("parameters", "result") if name in found})


def _to_limit(limit: int | None) -> int | None:
    # AgentFS hands the number to SQL, where a negative limit is none.
    return None if isinstance(limit, int) and limit < 0 else limit


class ToolCalls:
    """A workspace's record of tool calls."""

    def __init__(self, db: Connection) -> None:
        self._call = child_of(db).call

    @classmethod
    async def from_database(cls, db: Connection) -> "ToolCalls":
        return cls(db)

    async def start(self, name: str, parameters: Any = None) -> int:
        """Returns the id of a call that is pending until `success` or `error`."""
        return int(await self._call("tools.start", name, _dump(parameters)))

    async def success(self, call_id: int, result: Any = None) -> None:
        await self._end("tools.success", call_id, _dump(result))

    async def error(self, call_id: int, error: str) -> None:
        await self._end("tools.error", call_id, str(error))

    async def record(
        self,
        name: str,
        started_at: float,
        completed_at: float,
        parameters: Any = None,
        result: Any = None,
        error: str | None = None,
    ) -> int:
        """Adds a call that has already ended, and returns its id."""
        details = _dump(parameters), _dump(result), str(error) if error else None
        return int(await self._call("tools.record", name, started_at, completed_at, *details))

    async def get(self, call_id: int) -> ToolCall | None:
        found = await self._call("tools.get", call_id)
        return None if found is None else _to_call(found)

    async def get_by_name(self, name: str, limit: int | None = None) -> list[ToolCall]:
        """Latest first."""
        return [_to_call(found) for found in await self._call("tools.getByName", name, _to_limit(limit))]

    async def get_recent(self, since: float, limit: int | None = None) -> list[ToolCall]:
        """The calls that started after `since`. Latest first."""
        return [_to_call(found) for found in await self._call("tools.getRecent", since, _to_limit(limit))]

    async def get_stats(self) -> list[ToolCallStats]:
        """Counts the calls that have ended. Busiest tool first."""
        tools = await self._call("tools.getStats")
        return [ToolCallStats(**tool | {"avg_duration_ms": float(tool["avg_duration_ms"])}) for tool in tools]

    async def _end(self, how: str, call_id: int, outcome: str | None) -> None:
        try:
            await self._call(how, call_id, outcome)
        except WorkspaceError as error:
            # The id is of no call, or of one that has ended.
            if error.code in ("ENOENT", "EINVAL"):
                raise ValueError(str(error)) from None
            raise
