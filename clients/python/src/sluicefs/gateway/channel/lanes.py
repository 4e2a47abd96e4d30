from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Protocol, TypeVar

from ...models import Progress
from ..http.runtime import Runtime, Work

LANES = 6
SMALL_BYTES = 2**20


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


File = TypeVar("File", bound=_Sized)
T = TypeVar("T")


async def copy_all(
    runtime: Runtime,
    files: Sequence[File],
    copy: Callable[[File, Progress | None], Work[T]],
    on_progress: Progress | None,
) -> AsyncGenerator[T, None]:
    """Copies small files side by side, and then the large ones in turn. Progress is told on the caller's thread."""
    done, total = 0, sum(file.size for file in files)

    def report(more: int, _size: int | None = None) -> None:
        if on_progress:
            on_progress(done + more, total)

    async def copy_small(file: File) -> tuple[int, T]:
        return file.size, await copy(file, None)

    works = (copy_small(file) for file in files if file.size <= SMALL_BYTES)
    async with aclosing(runtime.side_by_side(works, LANES)) as results:
        async for size, result in results:
            done += size
            report(0)
            yield result
    for file in files:
        if file.size > SMALL_BYTES:
            yield await copy(file, report)
            done += file.size
