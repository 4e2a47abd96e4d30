import os
from dataclasses import dataclass, field

from .database import Connection, open_connection
from .filesystem import Filesystem
from .kvstore import KvStore
from .toolcalls import ToolCalls


@dataclass
class AgentFSOptions:
    id: str | None = None
    """Names the file `./.agentfs/ID.db`."""
    path: str | os.PathLike[str] | None = None
    """The file, or `:memory:`. It wins over `id`."""
    base: str | os.PathLike[str] | None = None
    """The project that a new workspace overlays."""
    key: str | None = field(default=None, repr=False)
    """64 or 32 hex digits, for an encrypted workspace."""


class AgentFS:
    """A local workspace's files, keys and tool calls, as its owner sees them."""

    def __init__(self, db: Connection) -> None:
        self.fs = Filesystem(db)
        self.kv = KvStore(db)
        self.tools = ToolCalls(db)
        self._db = db

    @classmethod
    async def open(cls, options: AgentFSOptions) -> "AgentFS":
        """Makes the workspace if it is missing, and starts the `sluice` process that serves it."""
        if not isinstance(options, AgentFSOptions):
            raise TypeError("AgentFS.open takes options such as AgentFSOptions(id='my-agent').")
        given = {"id": options.id, "path": options.path, "base": options.base, "key": options.key}
        return cls(await open_connection(given))

    @classmethod
    async def open_with(cls, db: Connection) -> "AgentFS":
        """`close` closes the connection too."""
        return cls(db)

    def get_database(self) -> Connection:
        return self._db

    async def close(self) -> None:
        """Waits for the calls made so far, and for the process to end."""
        await self._db.close()

    async def __aenter__(self) -> "AgentFS":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
