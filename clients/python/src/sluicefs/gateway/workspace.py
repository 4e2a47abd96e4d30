from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime
from types import EllipsisType
from typing import Any, Literal

from ..models import (
    Approval,
    Duration,
    ExtractResult,
    Injected,
    Link,
    LogVerdict,
    NewToken,
    OutputListing,
    Progress,
    Run,
    Snapshot,
    Token,
    WorkspaceInfo,
    WorkspaceSummary,
)
from .channel.extract import Extract
from .channel.inject import inject
from .files import AsyncFiles
from .http.transport import Transport
from .http.wire import StrPath, changes, given, parse, path_of, segment
from .records import AsyncKeys, AsyncToolCalls


class AsyncWorkspace:
    """A workspace on a gateway, as the token's holder sees it. It needs no closing."""

    def __init__(self, transport: Transport, id: str) -> None:
        self._transport = transport
        self.id = id
        self.url = transport.base
        """As `sluice run --session` and `sluice mount` take it."""
        self.fs = AsyncFiles(transport)
        self.kv = AsyncKeys(transport)
        self.tools = AsyncToolCalls(transport)

    async def info(self) -> WorkspaceInfo:
        return parse(WorkspaceInfo, await self._transport.call("GET"))

    async def update(
        self,
        *,
        ttl: Duration | EllipsisType | None = ...,
        policy: Mapping[str, Any] | None = None,
        labels: Mapping[str, str | None] | None = None,
    ) -> WorkspaceSummary:
        """`ttl` counts from now, and None means for ever. `labels` are merged in, and a value of None removes one."""
        body = changes(ttl=ttl) | given(policy=policy, labels=labels)
        return parse(WorkspaceSummary, await self._transport.call("PATCH", "", body))

    async def delete(self, *, force: bool = False) -> None:
        """Without `force`, it refuses while the workspace is in use or has output that was never extracted."""
        await self._transport.delete(force=force or None)

    async def create_token(self, agent: str, *, home: str | None = None, ttl: Duration | None = None) -> NewToken:
        """A token for this workspace, under its policy. `home` is the only directory that the agent may change."""
        return parse(NewToken, await self._transport.call("POST", "/tokens", given(agent=agent, home=home, ttl=ttl)))

    async def tokens(self) -> list[Token]:
        return await self._transport.all(Token, "/tokens", "tokens")

    async def revoke_token(self, id: str) -> None:
        await self._transport.call("DELETE", f"/tokens/{segment(id)}")

    async def create_link(
        self,
        path: StrPath,
        method: Literal["GET", "PUT"] = "GET",
        *,
        ttl: Duration | None = None,
        filename: str | None = None,
        partial: bool = False,
        max_bytes: int | None = None,
    ) -> Link:
        """A URL that reads or writes one file without a token. A link to a directory gives its zip."""
        body = given(
            path=path_of(path), method=method, ttl=ttl, filename=filename, partial=partial or None, maxBytes=max_bytes
        )
        return parse(Link, await self._transport.call("POST", "/links", body))

    async def inject(self, *sources: StrPath, on_progress: Progress | None = None) -> list[Injected]:
        """Copies local files and directories into `input/`, each under its own name."""
        return await inject(self._transport, sources, on_progress)

    async def list_output(self) -> OutputListing:
        """What an extract would take from `output/` now, and what it would leave."""
        return parse(OutputListing, await self._transport.call("GET", "/extract"))

    async def extract(
        self,
        directory: StrPath,
        *,
        partial: bool = False,
        overwrite: bool = False,
        force: bool = False,
        on_progress: Progress | None = None,
    ) -> ExtractResult:
        """Copies the finished files of `output/` to a local directory, and ends the task if nothing is left.

        `partial` takes unfinished files too, `overwrite` replaces any file, and `force` ends the task in any case.
        """
        return await Extract(self._transport, partial, force, on_progress).into(directory, overwrite)

    async def snapshot(self, name: str | None = None) -> Snapshot:
        return parse(Snapshot, await self._transport.call("POST", "/snapshots", given(name=name)))

    async def snapshots(self) -> list[Snapshot]:
        return await self._transport.all(Snapshot, "/snapshots", "snapshots")

    async def restore(self, snapshot: int | str) -> Snapshot:
        """Goes back to a snapshot, by id or name. Returns the one that is taken first."""
        return parse(Snapshot, await self._transport.call("POST", f"/snapshots/{segment(snapshot)}/restore"))

    async def delete_snapshot(self, snapshot: int | str) -> None:
        await self._transport.call("DELETE", f"/snapshots/{segment(snapshot)}")

    def audit(
        self,
        *,
        after: int | None = None,
        since: datetime | None = None,
        path: str | None = None,
        op: str | None = None,
        agent: str | None = None,
        run: str | None = None,
        denied: bool = False,
        priority: Literal["high", "normal"] | None = None,
    ) -> AsyncGenerator[dict[str, Any], None]:
        """The log's events that pass the filters, oldest first."""
        query = given(after=after, since=since, path=path, op=op, agent=agent, run=run, priority=priority)
        return self._transport.pages("/audit", "events", query | {"denied": denied})

    async def verify_log(self) -> LogVerdict:
        return parse(LogVerdict, await self._transport.call("GET", "/audit/verify"))

    async def approvals(self) -> list[Approval]:
        """The agents' calls that wait for an answer."""
        return await self._transport.all(Approval, "/approvals", "approvals")

    async def approve(self, request: str) -> None:
        await self._transport.call("POST", f"/approvals/{segment(request)}", {"answer": "approve"})

    async def deny(self, request: str) -> None:
        await self._transport.call("POST", f"/approvals/{segment(request)}", {"answer": "deny"})

    async def start_run(self, command: Sequence[str], *, ttl: Duration | None = None) -> Run:
        """Takes a lease for a sandbox of your own. Renew it within each `ttl`, a minute by default."""
        words = [command] if isinstance(command, str) else list(command)
        return parse(Run, await self._transport.call("POST", "/runs", given(command=words, ttl=ttl)))

    async def renew_run(self, id: str) -> Run:
        return parse(Run, await self._transport.call("POST", f"/runs/{segment(id)}/renew"))

    async def end_run(self, id: str, exit_code: int | None) -> None:
        """Unless `exit_code` is 0, what the run wrote in place in `output/` is unfinished."""
        await self._transport.call("POST", f"/runs/{segment(id)}/end", given(exitCode=exit_code))

    async def runs(self) -> list[Run]:
        """The runs and mounts that are live."""
        return await self._transport.all(Run, "/runs", "runs")
