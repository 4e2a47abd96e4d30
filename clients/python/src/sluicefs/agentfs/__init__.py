"""A workspace in a local file, under the names that AgentFS's Python SDK has."""

from .agentfs import AgentFS, AgentFSOptions
from .constants import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from .database import Connection, Cursor, connect
from .errors import ErrnoException, FsErrorCode, FsSyscall, WorkspaceError
from .filesystem import Filesystem, Stats
from .kvstore import KvStore
from .toolcalls import ToolCall, ToolCalls, ToolCallStats

__all__ = [
    "S_IFDIR",
    "S_IFLNK",
    "S_IFMT",
    "S_IFREG",
    "AgentFS",
    "AgentFSOptions",
    "Connection",
    "Cursor",
    "ErrnoException",
    "Filesystem",
    "FsErrorCode",
    "FsSyscall",
    "KvStore",
    "Stats",
    "ToolCall",
    "ToolCallStats",
    "ToolCalls",
    "WorkspaceError",
    "connect",
]
