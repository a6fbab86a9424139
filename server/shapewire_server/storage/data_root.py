"""Opens files under --data-root, and nothing outside it."""

from __future__ import annotations

import functools
import os
from pathlib import Path

from shapewire._errors import (
    FailedPreconditionError,
    PermissionDeniedError,
    file_error,
    quote,
)
from shapewire._wire.file_lists import matching_paths
from shapewire._wire.limits import MAX_FILES
from shapewire_server.storage import Store
from shapewire_server.storage.local import LocalFile, check_spelling, open_regular

_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


class DataRoot(Store):
    def __init__(self, root: Path | None) -> None:
        self._root = root

    def open(self, name: str) -> LocalFile:
        """Links are followed only while they stay inside."""
        root, parts = _resolve(self._root, name)
        try:
            # Step by step and through no link, in case one appeared since the path was resolved.
            folder = os.open(root, _ENTER)
            try:
                for part in parts[:-1]:
                    outer, folder = folder, os.open(part, _ENTER | os.O_NOFOLLOW, dir_fd=folder)
                    os.close(outer)
                real_path = str(root.joinpath(*parts))
                return open_regular(parts[-1] if parts else ".", name, folder, real_path, str(root))
            finally:
                os.close(folder)
        except OSError as error:
            raise file_error(error, name) from None

    def is_folder(self, name: str) -> bool:
        root, parts = _resolve(self._root, name)
        return os.path.isdir(root.joinpath(*parts))

    def matching(self, pattern: str) -> list[str]:
        root, _ = _resolve(self._root, pattern)
        # Each level is checked before it is listed, so no name from outside can show.
        return matching_paths(pattern, str(root), functools.partial(_resolve, root), MAX_FILES)


def check_relative(path: str) -> None:
    if os.path.isabs(path):
        raise PermissionDeniedError(
            f"{quote(path, 200)} is absolute; wanted a path relative to the data root"
        )


def leads_outside(path: str) -> PermissionDeniedError:
    return PermissionDeniedError(f"{quote(path, 200)} leads outside the data root")


def _resolve(root: Path | None, path: str) -> tuple[Path, tuple[str, ...]]:
    if root is None:
        raise FailedPreconditionError(
            f"cannot read {quote(path, 200)}: the server was started without --data-root"
        )
    check_spelling(path)
    check_relative(path)
    resolved = Path(os.path.realpath(root / path))
    # Leaving and coming back by the root's own name would tell a caller what that name is.
    if os.path.normpath(path).split(os.sep)[0] == ".." or not resolved.is_relative_to(root):
        raise leads_outside(path)
    return root, resolved.relative_to(root).parts
