"""The blocking client. It has no logic of its own: each method runs the async one of that name to its end."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import httpx

from .client import LIMITS, AsyncGateway
from .control import AsyncTenants, AsyncWebhooks
from .files import AsyncFiles
from .http.runtime import Blocking, Work, finish, iterate
from .records import AsyncKeys, AsyncToolCalls
from .subscription import AsyncSubscription
from .workspace import AsyncWorkspace

A = TypeVar("A")
R = TypeVar("R")
T = TypeVar("T")
P = ParamSpec("P")


class _Facade(Generic[A]):
    def __init__(self, inner: A) -> None:
        self._inner = inner


def _adapted(method: Callable[Concatenate[A, P], R], adapt: Callable[[R], T]) -> Callable[Concatenate[Any, P], T]:
    def call(self: _Facade[A], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return adapt(method(self._inner, *args, **kwargs))

    # For `help`. A link to the async function would make some tools await the result.
    functools.update_wrapper(call, method, ("__name__", "__doc__"))
    del vars(call)["__wrapped__"]
    vars(call)["__signature__"] = inspect.signature(method).replace(return_annotation=inspect.Signature.empty)
    return call


def _call(method: Callable[Concatenate[A, P], Work[T]]) -> Callable[Concatenate[Any, P], T]:
    return _adapted(method, finish)


def _items(
    method: Callable[Concatenate[A, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    return _adapted(method, iterate)


class Subscription(_Facade[AsyncSubscription[T]]):
    """Events as they happen, from the moment that it is made. None is lost when the connection has to be made again."""

    def __init__(self, inner: AsyncSubscription[T]) -> None:
        super().__init__(finish(inner.__aenter__()))

    def __enter__(self) -> "Subscription[T]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> "Subscription[T]":
        return self

    def __next__(self) -> T:
        try:
            return finish(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def close(self) -> None:
        finish(self._inner.aclose())


def _events(
    method: Callable[Concatenate[A, P], AsyncSubscription[T]],
) -> Callable[Concatenate[Any, P], Subscription[T]]:
    return _adapted(method, Subscription)


class Files(_Facade[AsyncFiles]):
    read_stream = _items(AsyncFiles.read_stream)
    read_bytes = _call(AsyncFiles.read_bytes)
    read_text = _call(AsyncFiles.read_text)
    write = _call(AsyncFiles.write)
    upload = _call(AsyncFiles.upload)
    download = _call(AsyncFiles.download)
    archive = _items(AsyncFiles.archive)
    stat = _call(AsyncFiles.stat)
    exists = _call(AsyncFiles.exists)
    scandir = _items(AsyncFiles.scandir)
    listdir = _call(AsyncFiles.listdir)
    remove = _call(AsyncFiles.remove)
    mkdir = _call(AsyncFiles.mkdir)
    rmdir = _call(AsyncFiles.rmdir)
    rename = _call(AsyncFiles.rename)
    copy = _call(AsyncFiles.copy)
    symlink = _call(AsyncFiles.symlink)
    link = _call(AsyncFiles.link)
    chmod = _call(AsyncFiles.chmod)
    utime = _call(AsyncFiles.utime)
    truncate = _call(AsyncFiles.truncate)
    edit = _call(AsyncFiles.edit)
    lock = _call(AsyncFiles.lock)
    unlock = _call(AsyncFiles.unlock)
    watch = _events(AsyncFiles.watch)


class Keys(_Facade[AsyncKeys]):
    get = _call(AsyncKeys.get)
    set = _call(AsyncKeys.set)
    delete = _call(AsyncKeys.delete)
    list = _call(AsyncKeys.list)


class ToolCalls(_Facade[AsyncToolCalls]):
    start = _call(AsyncToolCalls.start)
    success = _call(AsyncToolCalls.success)
    error = _call(AsyncToolCalls.error)
    record = _call(AsyncToolCalls.record)
    get = _call(AsyncToolCalls.get)
    get_by_name = _call(AsyncToolCalls.get_by_name)
    get_recent = _call(AsyncToolCalls.get_recent)
    get_stats = _call(AsyncToolCalls.get_stats)


class Workspace(_Facade[AsyncWorkspace]):
    """A workspace on a gateway, as the token's holder sees it. It needs no closing."""

    def __init__(self, inner: AsyncWorkspace) -> None:
        super().__init__(inner)
        self.id, self.url = inner.id, inner.url
        self.fs, self.kv, self.tools = Files(inner.fs), Keys(inner.kv), ToolCalls(inner.tools)

    info = _call(AsyncWorkspace.info)
    update = _call(AsyncWorkspace.update)
    delete = _call(AsyncWorkspace.delete)
    create_token = _call(AsyncWorkspace.create_token)
    tokens = _call(AsyncWorkspace.tokens)
    revoke_token = _call(AsyncWorkspace.revoke_token)
    create_link = _call(AsyncWorkspace.create_link)
    inject = _call(AsyncWorkspace.inject)
    list_output = _call(AsyncWorkspace.list_output)
    extract = _call(AsyncWorkspace.extract)
    snapshot = _call(AsyncWorkspace.snapshot)
    snapshots = _call(AsyncWorkspace.snapshots)
    restore = _call(AsyncWorkspace.restore)
    delete_snapshot = _call(AsyncWorkspace.delete_snapshot)
    audit = _items(AsyncWorkspace.audit)
    verify_log = _call(AsyncWorkspace.verify_log)
    approvals = _call(AsyncWorkspace.approvals)
    approve = _call(AsyncWorkspace.approve)
    deny = _call(AsyncWorkspace.deny)
    start_run = _call(AsyncWorkspace.start_run)
    renew_run = _call(AsyncWorkspace.renew_run)
    end_run = _call(AsyncWorkspace.end_run)
    runs = _call(AsyncWorkspace.runs)


class Webhooks(_Facade[AsyncWebhooks]):
    create = _call(AsyncWebhooks.create)
    list = _call(AsyncWebhooks.list)
    retry = _call(AsyncWebhooks.retry)
    delete = _call(AsyncWebhooks.delete)


class Tenants(_Facade[AsyncTenants]):
    create = _call(AsyncTenants.create)
    list = _call(AsyncTenants.list)
    get = _call(AsyncTenants.get)
    update = _call(AsyncTenants.update)
    delete = _call(AsyncTenants.delete)
    create_token = _call(AsyncTenants.create_token)
    tokens = _call(AsyncTenants.tokens)
    revoke_token = _call(AsyncTenants.revoke_token)
    usage = _call(AsyncTenants.usage)
    audit = _items(AsyncTenants.audit)


class _BlockingGateway(AsyncGateway):
    def _runtime(self, client: Any) -> Blocking:
        return Blocking(lambda: client or httpx.Client(limits=LIMITS))


class Gateway(_Facade[AsyncGateway]):
    """`AsyncGateway` for code without an event loop. Threads can share one."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retries: int | None = None,
        client: httpx.Client | None = None,
    ) -> None:
        inner = _BlockingGateway(url, token, retries=retries, client=client)  # type: ignore[arg-type]
        super().__init__(inner)
        self.url, self.webhooks, self.tenants = inner.url, Webhooks(inner.webhooks), Tenants(inner.tenants)

    def __enter__(self) -> "Gateway":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _call(AsyncGateway.aclose)
    workspace = _adapted(AsyncGateway.workspace, Workspace)
    create_workspace = _adapted(AsyncGateway.create_workspace, lambda work: Workspace(finish(work)))
    workspaces = _items(AsyncGateway.workspaces)
    usage = _call(AsyncGateway.usage)
    events = _events(AsyncGateway.events)
