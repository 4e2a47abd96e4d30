"""A gateway's failures, as the OSError subclasses that the same call on a local file would raise."""

import errno
from collections.abc import Sequence


class SluiceError(OSError):
    """A call has failed. `detail` says why, and `cures` what to do about it."""

    code: str = "EIO"
    """The errno's name, such as `EDQUOT`."""
    detail: str = ""
    cures: tuple[str, ...] = ()
    status: int | None = None
    """The HTTP status, if there was an answer."""
    request_id: str | None = None
    """Finds the request in the gateway's log."""


class NotFoundError(SluiceError, FileNotFoundError):
    """There is no such file, workspace or tenant."""


class ExistsError(SluiceError, FileExistsError):
    """The name is taken."""


class DeniedError(SluiceError, PermissionError):
    """The token is not valid, or a rule refuses the call."""


class IsDirectoryError(SluiceError, IsADirectoryError):
    """The path names a directory."""


class NotDirectoryError(SluiceError, NotADirectoryError):
    """A part of the path is not a directory."""


class InvalidError(SluiceError, ValueError):
    """An argument is wrong."""


class StaleError(SluiceError):
    """The file is no longer the version that was meant."""


class QuotaError(SluiceError):
    """A quota or the tenant's limit is used up."""


class LockedError(SluiceError):
    """Somebody else holds the file's lock."""


class UnavailableError(SluiceError, ConnectionError):
    """The gateway or its blob store is away or busy. A change may or may not have happened."""

    retry_after: float | None = None
    """The seconds that the server asked to wait."""


_CLASSES: dict[str, type[SluiceError]] = {
    "ENOENT": NotFoundError,
    "EEXIST": ExistsError,
    "EACCES": DeniedError,
    "EPERM": DeniedError,
    "EROFS": DeniedError,
    "EISDIR": IsDirectoryError,
    "ENOTDIR": NotDirectoryError,
    "EINVAL": InvalidError,
    "ESTALE": StaleError,
    "EDQUOT": QuotaError,
    "ENOSPC": QuotaError,
    "ENOLCK": LockedError,
    "EAGAIN": UnavailableError,
}


def failure(code: str, detail: str, cures: Sequence[str] = ()) -> SluiceError:
    error = _CLASSES.get(code, SluiceError)(getattr(errno, code, errno.EIO), " ".join([detail, *cures]))
    error.code, error.detail, error.cures = code, detail, tuple(cures)
    return error


def invalid(detail: str, *cures: str) -> SluiceError:
    return failure("EINVAL", detail, cures)


def bad_answer(fault: str) -> SluiceError:
    return failure("EPROTO", f"The server's answer {fault}.", ["Check that the address is that of a Sluice gateway."])
