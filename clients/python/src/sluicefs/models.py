"""What the gateway answers. Each field is the API's, in snake case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

Duration = str | float | timedelta
"""Such as `"1h"`, or seconds."""
Progress = Callable[[int, int | None], object]
"""Is told the bytes moved so far, and how many there are in all if that is known."""


@dataclass(frozen=True, kw_only=True)
class Stat:
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    """The permission bits."""
    mtime_ms: float
    etag: str
    """Names this version of the file, for `if_match`."""
    ino: int
    nlink: int
    target: str | None = None


@dataclass(frozen=True, kw_only=True)
class Entry(Stat):
    name: str


@dataclass(frozen=True, kw_only=True)
class WorkspaceSummary:
    id: str
    created_at: datetime
    expires_at: datetime | None
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Quota:
    prefix: str
    used_bytes: int
    used_inodes: int
    bytes: int | None = None
    inodes: int | None = None


@dataclass(frozen=True, kw_only=True)
class WorkspaceInfo(WorkspaceSummary):
    status: Literal["active", "expired", "ended"]
    scope: Literal["session", "task"]
    quotas: list[Quota]
    large_file_bytes: int
    agent: str | None
    home: str | None
    environment: dict[str, str]
    """The WORKSPACE_ variables for an agent's sandbox."""


@dataclass(frozen=True, kw_only=True)
class Token:
    id: str
    agent: str | None = None
    home: str | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class NewToken(Token):
    token: str = field(repr=False)
    """The secret, which is shown only this once."""


@dataclass(frozen=True, kw_only=True)
class Link:
    url: str = field(repr=False)
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Lock:
    path: str
    agent: str | None
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str
    agent: str | None
    command: list[str] | None
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    id: int
    kind: str
    taken_at: datetime
    is_usable: bool
    name: str | None = None
    label: str | None = None


@dataclass(frozen=True, kw_only=True)
class LogVerdict:
    ok: bool
    events: int | None = None
    head: str | None = None
    seq: int | None = None
    """The first event that doesn't fit the chain."""
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Approval:
    id: str
    op: str
    path: str
    agent: str
    expires_at: datetime
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    id: int
    name: str
    status: Literal["pending", "success", "error"]
    started_at: int
    """Unix seconds."""
    completed_at: int | None = None
    duration_ms: int | None = None
    parameters: Any = None
    result: Any = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToolStats:
    name: str
    total_calls: int
    successful: int
    failed: int
    avg_duration_ms: float


@dataclass(frozen=True, kw_only=True)
class FileEvent:
    seq: int
    op: str
    path: str
    to: str | None = None
    """Where a rename went."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in one of a tenant's workspaces."""

    id: str
    seq: int
    type: str
    timestamp: datetime
    data: dict[str, Any]
    """Has `workspace`, and what belongs to the type."""


@dataclass(frozen=True, kw_only=True)
class Webhook:
    id: str
    url: str
    types: list[str] | None = None
    created_at: datetime | None = None
    disabled: bool = False
    pending: int = 0
    last_error: str | None = None


@dataclass(frozen=True, kw_only=True)
class NewWebhook(Webhook):
    secret: str = field(repr=False)
    """For `verify_webhook`. It is shown only this once."""


@dataclass(frozen=True, kw_only=True)
class _Limits:
    max_bytes: int | None
    max_workspaces: int | None
    rate: int | None
    reserved_bytes: int
    workspaces: int


@dataclass(frozen=True, kw_only=True)
class Usage(_Limits):
    stored_bytes: int
    requests: int
    received_bytes: int
    sent_bytes: int


@dataclass(frozen=True, kw_only=True)
class Tenant(_Limits):
    name: str
    suspended: bool


@dataclass(frozen=True, kw_only=True)
class Injected:
    path: str
    source: str
    size: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Extracted:
    path: str
    destination: str
    size: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Skipped:
    path: str
    reason: str
    cure: str | None = None
    """`partial` or `overwrite` if that option would deliver the file, and `live` if its run has yet to end."""


@dataclass(frozen=True, kw_only=True)
class OutputEntry:
    path: str
    type: str
    size: int
    snapshot: int | None = None
    """Set for the last whole version of a file that is now unfinished."""


@dataclass(frozen=True, kw_only=True)
class OutputListing:
    files: list[OutputEntry]
    skipped: list[Skipped]


@dataclass(frozen=True, kw_only=True)
class ExtractResult:
    files: list[Extracted]
    skipped: list[Skipped]
    task_ended: bool
