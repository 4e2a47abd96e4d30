from typing import Any, TypeAlias

# Any errno's name and any call's, since Sluice has more of both than AgentFS.
FsErrorCode: TypeAlias = str
FsSyscall: TypeAlias = str


class ErrnoException(Exception):
    """A call on a file failed. `code` is a name such as `ENOENT`."""

    def __init__(
        self, code: FsErrorCode, syscall: FsSyscall, path: str | None = None, message: str | None = None
    ) -> None:
        place = syscall if path is None else f"{syscall} '{path}'"
        super().__init__(f"{code}: {message or code}, {place}")
        self.code = code
        self.syscall = syscall
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        # A process pool sends its worker's errors back pickled.
        return type(self), (self.code, self.syscall), {**vars(self), "args": self.args}


class WorkspaceError(Exception):
    """The workspace can't be opened or used, or a value is past a limit. The message names the cure."""

    def __init__(self, message: str, code: str = "unexpected") -> None:
        super().__init__(message)
        self.code = code
