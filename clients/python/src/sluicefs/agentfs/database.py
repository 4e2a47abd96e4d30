"""An open workspace, and SQL on its file."""

import base64
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

from ._child import Child

Parameters: TypeAlias = Sequence[object] | Mapping[str, object]
Row: TypeAlias = tuple[Any, ...]


def _to_cell(value: object) -> object:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return {"integer": str(int(value))}
    if isinstance(value, float):
        return {"real": json.dumps(value)}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"blob": base64.b64encode(value).decode()}
    raise TypeError(f"A statement's parameter must be None, a number, a string or bytes, not {type(value).__name__}.")


def _to_value(cell: dict[str, str] | str | None) -> object:
    if not isinstance(cell, dict):
        return cell
    if "integer" in cell:
        return int(cell["integer"])
    return float(cell["real"]) if "real" in cell else base64.b64decode(cell["blob"])


class Cursor:
    """As in `sqlite3`, but awaited."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._rows: Iterator[Row] = iter(())
        self.description: tuple[Row, ...] | None = None
        self.lastrowid: int | None = None
        self.rowcount = -1

    async def execute(self, sql: str, parameters: Parameters = ()) -> "Cursor":
        if isinstance(parameters, Mapping):
            cells: object = {name: _to_cell(value) for name, value in parameters.items()}
        else:
            cells = [_to_cell(value) for value in parameters]
        result = await self._child.call("sql.execute", sql, cells)
        self._rows = (tuple(map(_to_value, row)) for row in result.get("rows", ()))
        self.description = tuple((name, *[None] * 6) for name in result.get("columns", ())) or None
        self.lastrowid = int(result["lastId"]) if "lastId" in result else None
        self.rowcount = result.get("changes", -1)
        return self

    async def executemany(self, sql: str, parameters: Iterable[Parameters]) -> "Cursor":
        self.rowcount = sum([(await self.execute(sql, each)).rowcount for each in parameters])
        return self

    async def executescript(self, sql: str) -> "Cursor":
        await self._child.call("sql.script", sql)
        return self

    async def fetchone(self) -> Row | None:
        return next(self._rows, None)

    async def fetchmany(self, size: int = 1) -> list[Row]:
        return list(islice(self._rows, size))

    async def fetchall(self) -> list[Row]:
        return list(self._rows)

    async def close(self) -> None:
        self._rows = iter(())

    async def __aenter__(self) -> "Cursor":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Connection:
    """What is written through it is not in the audit log, and lasts only after `commit`."""

    def __init__(self, child: Child, chunk_size: int) -> None:
        self._child = child
        self._chunk_size = chunk_size

    def cursor(self) -> Cursor:
        return Cursor(self._child)

    async def execute(self, sql: str, parameters: Parameters = ()) -> Cursor:
        return await self.cursor().execute(sql, parameters)

    async def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Cursor:
        return await self.cursor().executemany(sql, parameters)

    async def executescript(self, sql: str) -> Cursor:
        return await self.cursor().executescript(sql)

    async def commit(self) -> None:
        await self._child.call("sql.end", "COMMIT")

    async def rollback(self) -> None:
        await self._child.call("sql.end", "ROLLBACK")

    async def close(self) -> None:
        await self._child.close()

    async def __aenter__(self) -> "Connection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def open_connection(options: Mapping[str, object]) -> Connection:
    child = Child()
    try:
        given = {name: value for name, value in options.items() if value is not None}
        return Connection(child, await child.call("open", given))
    except BaseException:
        child.abandon()
        raise


async def connect(database: str | os.PathLike[str]) -> Connection:
    """Opens a workspace's file, or `:memory:`. It stands in for `turso.aio.connect`."""
    return await open_connection({"path": database})


def child_of(db: Connection) -> Child:
    if not isinstance(db, Connection):
        raise TypeError("Sluice can't use another library's connection. Open the file with sluicefs.agentfs.connect.")
    return db._child
