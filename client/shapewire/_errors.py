"""The errors, and the one map between them and gRPC status codes."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from typing import ClassVar

from grpc import StatusCode

RETRY_TRAILER = "shapewire-retry"
ENQUEUED_TRAILER = "shapewire-enqueued"
_QUOTED_LENGTH = 60


class Error(Exception):
    """Anything that the SDK or a server refuses or fails to do.

    Attributes:
        code: The gRPC status code, also for refusals made in the SDK.
        retryable: Whether the same call may succeed later. The SDK has used up its own retries.
        enqueued: For a call that adds to a queue, how many elements went in before it failed.
            None for other calls, and where the server could not be asked.
    """

    code: ClassVar[StatusCode] = StatusCode.UNKNOWN
    enqueued: int | None = None
    _answered = True  # False if the connection failed, so that the call's outcome is unknown.

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable

    @property
    def message(self) -> str:
        return str(self.args[0])


class InvalidArgumentError(Error, ValueError):
    """The input is wrong, whatever the server's state."""

    code = StatusCode.INVALID_ARGUMENT


class OutOfRangeError(Error):
    """A source or a closed queue holds less than was asked for."""

    code = StatusCode.OUT_OF_RANGE


class DataLossError(Error):
    """The data is cut, corrupt, or not in the format that was named."""

    code = StatusCode.DATA_LOSS


class ResourceExhaustedError(Error):
    """A limit was reached. `retryable` tells a busy server from a request that can never fit."""

    code = StatusCode.RESOURCE_EXHAUSTED


class NotFoundError(Error):
    """There is no such file or queue."""

    code = StatusCode.NOT_FOUND


class PermissionDeniedError(Error):
    """The file may not be read."""

    code = StatusCode.PERMISSION_DENIED


class UnauthenticatedError(Error):
    """The token is missing or wrong."""

    code = StatusCode.UNAUTHENTICATED


class FailedPreconditionError(Error):
    """The client or the server is not set up for this call."""

    code = StatusCode.FAILED_PRECONDITION


class DeadlineExceededError(Error, TimeoutError):
    """The timeout passed."""

    code = StatusCode.DEADLINE_EXCEEDED


class CancelledError(Error):
    """The call was cancelled, or the queue is closed to it."""

    code = StatusCode.CANCELLED


class UnavailableError(Error):
    """The server cannot be reached, or is stopping."""

    code = StatusCode.UNAVAILABLE


class UnimplementedError(Error):
    """The server does not have this RPC."""

    code = StatusCode.UNIMPLEMENTED


class InternalError(Error):
    """A fault in shapewire itself."""

    code = StatusCode.INTERNAL


class DataWarning(UserWarning):
    """A result has gaps that the caller allowed: NaN for unlisted elements, or skipped data."""


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def error_for(code: StatusCode, message: str, *, retryable: bool = False) -> Error:
    return _BY_CODE.get(code, Error)(message, retryable=retryable)


def located(error: Error, where: str) -> Error:
    """Returns the same kind of error, with `where` in front of its message."""
    return type(error)(f"{where}: {error.message}", retryable=error.retryable)


def file_error(error: OSError, name: str) -> Error:
    cause = error.strerror or str(error) or type(error).__name__
    message = f"{quote(name, 200) if name else 'the source'}: {cause}"
    if isinstance(error, ConnectionError | TimeoutError):  # A file object may read a network.
        return UnavailableError(message)
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return NotFoundError(message)
    if isinstance(error, PermissionError):
        return PermissionDeniedError(message)
    return InvalidArgumentError(message)


def file_changed(name: str, size: int, size_now: int) -> DataLossError:
    how = f"it had {size} bytes, and has {size_now}"
    if size == size_now:
        how = "it has the same size, but was replaced, written to or touched"
    return DataLossError(
        f"{quote(name, 200)} changed while it was being read; {how}; open it again"
    )


def quote(text: str | bytes | bytearray | memoryview, limit: int = _QUOTED_LENGTH) -> str:
    """Quotes the start of someone's input, escaped for a log, a terminal or a trailer."""
    piece = text[:limit]
    shown = repr(piece) if isinstance(piece, str) else repr(bytes(piece))[1:]
    return f"{shown}..." if len(text) > limit else shown


def shortened(text: str, limit: int) -> str:
    return f"{text[:limit]}..." if len(text) > limit else text


def quote_all(names: Iterable[str]) -> str:
    """Quotes as many of the names as a message has room for."""
    return shortened(", ".join(map(quote, names)), 1000) or "none"


def printable(text: str) -> str:
    """Puts `text` on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def warn(message: str) -> None:
    """Issues a DataWarning from the nearest line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, DataWarning, stacklevel=level)
