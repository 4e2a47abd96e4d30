import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from datetime import date
from typing import Any, Literal

import httpx

from ..models import Duration, Event, Usage, WorkspaceSummary
from .control import AsyncTenants, AsyncWebhooks, event_types, usage_at
from .http.runtime import Asyncio, Blocking
from .http.transport import Connection, Transport, checked_token, checked_url
from .http.wire import given, parse, segment
from .subscription import AsyncSubscription
from .workspace import AsyncWorkspace

# Each subscription keeps a connection, and must not make other calls wait for one.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)


class AsyncGateway:
    """A gateway, as the holder of a tenant's, an agent's or an admin's token sees it.

    `url` and `token` default to SLUICE_URL and SLUICE_TOKEN. `retries` is how often a request is repeated when the
    gateway is away or busy; the default lasts about 15 seconds. A `client` of your own stays yours to close.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retries: int | None = None,
        client: httpx.AsyncClient | None = None,
    ) -> None:
        # An empty token must not fall back on the environment's, which may reach much more.
        self.url = checked_url(os.environ.get("SLUICE_URL", "") if url is None else url)
        token = checked_token(os.environ.get("SLUICE_TOKEN", "") if token is None else token)
        self._owns_client = client is None
        self._transport = Transport(Connection(self._runtime(client), token, retries), f"{self.url}/v1")
        self.webhooks = AsyncWebhooks(self._transport)
        self.tenants = AsyncTenants(self._transport)

    def _runtime(self, client: Any) -> Asyncio | Blocking:
        return Asyncio(client or httpx.AsyncClient(limits=LIMITS))

    async def __aenter__(self) -> "AsyncGateway":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._owns_client:
            await self._transport.runtime.close()

    def workspace(self, id: str, *, run: str | None = None) -> AsyncWorkspace:
        """A workspace that exists. Nothing is sent yet. With `run`, its calls belong to the run of that id."""
        return AsyncWorkspace(self._transport.below(f"/workspaces/{segment(id)}", {"sluice-run": run}), id)

    async def create_workspace(
        self,
        id: str,
        *,
        ttl: Duration | None = None,
        labels: Mapping[str, str] | None = None,
        policy: Mapping[str, Any] | None = None,
        scope: Literal["session", "task"] | None = None,
        exchange: str | None = None,
        fork_from: str | None = None,
    ) -> AsyncWorkspace:
        """`exchange` is a workspace to show at `/shared`, and `fork_from` one to begin as a copy of."""
        body = given(id=id, ttl=ttl, labels=labels, policy=policy, scope=scope, exchange=exchange)
        await self._transport.call("POST", "/workspaces", body | given(**{"from": fork_from}))
        return self.workspace(id)

    async def workspaces(
        self, *, labels: Mapping[str, str | None] | None = None
    ) -> AsyncGenerator[WorkspaceSummary, None]:
        """The workspaces that have all of these labels, sorted by id. A value of None stands for any."""
        wanted = [key if value is None else f"{key}={value}" for key, value in (labels or {}).items()]
        async with aclosing(self._transport.pages("/workspaces", "workspaces", {"label": wanted})) as found:
            async for each in found:
                yield parse(WorkspaceSummary, each)

    async def usage(self, *, since: date | None = None, until: date | None = None) -> Usage:
        """What the tenant stores now, and what it has moved between those days."""
        return await usage_at(self._transport, "/usage", since, until)

    def events(self, *, types: Iterable[str] | None = None, after: int | None = None) -> AsyncSubscription[Event]:
        """The events of all of the tenant's workspaces, from now on or `after` an event's `seq`."""
        return AsyncSubscription(self._transport, Event, {"type": event_types(types)}, after)
