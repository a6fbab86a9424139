"""Output files that appear whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from shapewire._base.disk import sync
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, file_error, quote
from shapewire._wire.urls import is_url

# The last two lead to a file that exists, if the shell has redirected the output.
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


@contextmanager
def whole_file(path: str, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """Gives a seekable file that reaches `path`, or standard output for "-", if the block succeeds.

    Without `overwrite`, a file at `path` is kept, even one that appears while the block runs.
    """
    if path in _STANDARD_OUTPUT and sys.__stdout__ is None:
        raise InvalidArgumentError("standard output is closed; name a file to write")
    if is_url(path):
        raise InvalidArgumentError("the output is a URL; write a local file, and upload that")
    try:
        if path in _STANDARD_OUTPUT or (os.path.exists(path) and not os.path.isfile(path)):
            yield from _spool_and_copy(path)
        else:
            yield from _write_and_rename(os.path.realpath(path), overwrite)
    except (BrokenPipeError, TimeoutError):
        raise
    except FileExistsError:
        raise already_exists(path) from None
    except OSError as error:
        raise file_error(error, path) from None


def would_replace(path: str) -> bool:
    """Tells whether writing to `path` would replace a file. A pipe or a device is not replaced."""
    return path not in _STANDARD_OUTPUT and os.path.isfile(path)


def already_exists(path: str) -> FailedPreconditionError:
    return FailedPreconditionError(
        f"{quote(path, 200)} exists, and is not overwritten; name a new file as the output, "
        "or pass --overwrite"
    )


def _write_and_rename(path: str, overwrite: bool) -> Iterator[IO[bytes]]:
    folder = os.path.dirname(path)
    partial = os.path.join(folder, f".shapewire-{secrets.token_hex(8)}")
    try:
        with open(partial, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or else a crash could leave the name without the bytes.
        if overwrite:
            os.replace(partial, path)
        else:
            _link_if_absent(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)
    _sync_folder(folder)


def _link_if_absent(partial: str, path: str) -> None:
    """Gives the file its final name, or raises FileExistsError if that is taken, atomically."""
    try:
        os.link(partial, path)
    except FileExistsError:
        raise
    except OSError:  # FAT and mounted buckets have no hard links, so an empty file takes the name.
        open(path, "xb").close()
        try:
            os.replace(partial, path)
        except OSError:
            os.remove(path)
            raise


def _sync_folder(folder: str) -> None:
    with suppress(OSError):  # Not every file system syncs folders. The file is whole anyway.
        sync(folder)


def _spool_and_copy(path: str) -> Iterator[IO[bytes]]:
    # What went down a pipe cannot be taken back, so nothing goes until all of it is known good.
    is_standard = path in _STANDARD_OUTPUT
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        with open(
            sys.stdout.fileno() if is_standard else path, "wb", closefd=not is_standard
        ) as out:
            shutil.copyfileobj(spool, out)
