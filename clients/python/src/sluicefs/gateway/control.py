"""A tenant's webhooks, and an admin's tenants."""

import builtins
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from datetime import date
from types import EllipsisType
from typing import Any

from ..errors import invalid
from ..models import Duration, NewToken, NewWebhook, Tenant, Token, Usage, Webhook
from .http.transport import Transport
from .http.wire import changes, from_json, given, parse, segment


def event_types(types: Iterable[str] | None) -> list[str] | None:
    chosen = None if types is None else [types] if isinstance(types, str) else list(types)
    if chosen == []:
        raise invalid("`types` is empty.", "Leave it out to get all types of event.")
    return chosen


class AsyncWebhooks:
    """The URLs that are sent the tenant's events."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport.below("/webhooks")

    async def create(self, url: str, *, types: Iterable[str] | None = None) -> NewWebhook:
        return parse(NewWebhook, await self._transport.call("POST", "", given(url=url, types=event_types(types))))

    async def list(self) -> builtins.list[Webhook]:
        return await self._transport.all(Webhook, "", "webhooks")

    async def retry(self, id: str) -> None:
        """Enables the webhook again, and sends what is pending now."""
        await self._transport.call("POST", f"/{segment(id)}/retry")

    async def delete(self, id: str) -> None:
        await self._transport.delete(f"/{segment(id)}")


class AsyncTenants:
    """These calls need an admin's token."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport.below("/tenants")

    async def create(
        self, name: str, *, max_bytes: int | None = None, max_workspaces: int | None = None, rate: int | None = None
    ) -> Tenant:
        body = given(name=name, maxBytes=max_bytes, maxWorkspaces=max_workspaces, rate=rate)
        return parse(Tenant, await self._transport.call("POST", "", body))

    async def list(self) -> builtins.list[Tenant]:
        return await self._transport.all(Tenant, "", "tenants")

    async def get(self, name: str) -> Tenant:
        return parse(Tenant, await self._transport.call("GET", f"/{segment(name)}"))

    async def update(
        self,
        name: str,
        *,
        max_bytes: int | EllipsisType | None = ...,
        max_workspaces: int | EllipsisType | None = ...,
        rate: int | EllipsisType | None = ...,
        suspended: bool | None = None,
    ) -> Tenant:
        """None lifts a limit."""
        body = changes(maxBytes=max_bytes, maxWorkspaces=max_workspaces, rate=rate) | given(suspended=suspended)
        return parse(Tenant, await self._transport.call("PATCH", f"/{segment(name)}", body))

    async def delete(self, name: str) -> None:
        """Ends the tenant's tokens, and removes all of its data."""
        await self._transport.delete(f"/{segment(name)}")

    async def create_token(self, name: str, *, ttl: Duration | None = None) -> NewToken:
        return parse(NewToken, await self._transport.call("POST", f"/{segment(name)}/tokens", given(ttl=ttl)))

    async def tokens(self, name: str) -> builtins.list[Token]:
        return await self._transport.all(Token, f"/{segment(name)}/tokens", "tokens")

    async def revoke_token(self, name: str, id: str) -> None:
        await self._transport.call("DELETE", f"/{segment(name)}/tokens/{segment(id)}")

    async def usage(self, name: str, *, since: date | None = None, until: date | None = None) -> Usage:
        return await usage_at(self._transport, f"/{segment(name)}/usage", since, until)

    async def audit(self, name: str) -> AsyncGenerator[dict[str, Any], None]:
        """The logs of all of the tenant's workspaces. Each event names its `workspace`."""
        rest = b""
        async with aclosing(self._transport.stream(f"/{segment(name)}/audit")) as pieces:
            async for piece in pieces:
                *lines, rest = (rest + piece).split(b"\n")
                for line in lines:
                    yield from_json(line)
        if rest:
            yield from_json(rest)


async def usage_at(transport: Transport, route: str, since: date | None, until: date | None) -> Usage:
    days = {name: day and f"{day:%Y-%m-%d}" for name, day in (("since", since), ("until", until))}
    return parse(Usage, await transport.call("GET", route, query=days))
