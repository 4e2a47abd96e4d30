import builtins
import json
from typing import Any

from .database import Connection, child_of


class KvStore:
    """A workspace's keys. A value is stored as the very text that `json.dumps` gives, so its numbers stay exact."""

    def __init__(self, db: Connection) -> None:
        self._call = child_of(db).call

    @classmethod
    async def from_database(cls, db: Connection) -> "KvStore":
        return cls(db)

    async def get(self, key: str, default: Any = None) -> Any:
        text = await self._call("kv.get", key)
        return default if text is None else json.loads(text)

    async def set(self, key: str, value: Any) -> None:
        await self._call("kv.set", key, json.dumps(value))

    async def delete(self, key: str) -> None:
        await self._call("kv.delete", key)

    async def list(self, prefix: str = "") -> builtins.list[dict[str, Any]]:
        """Each item has a `key` and a `value`. They are sorted by key."""
        return [{**item, "value": json.loads(item["value"])} for item in await self._call("kv.list", prefix)]
