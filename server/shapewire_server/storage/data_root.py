"""Opens files under --data-root, but nothing hidden and nothing outside it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from shapewire._errors import (
    FailedPreconditionError,
    NotFoundError,
    PermissionDeniedError,
    file_error,
    quote,
)
from shapewire._wire.file_lists import INDEX_ENDING
from shapewire._wire.globs import LocalTree, has_wildcards
from shapewire_server.storage import Store
from shapewire_server.storage.local import LocalFile, check_spelling, open_regular

_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_TFDS_DEFAULTS = [".config", "metadata.json"]  # The one hidden file that is served.


class DataRoot(LocalTree, Store):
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

    def is_pattern(self, name: str) -> bool:
        root, _ = _resolve(self._root, name)
        return has_wildcards(name) and not os.path.lexists(root / name)

    def path_of(self, folder: str) -> str:
        """Each folder is checked before it is listed, so no name from outside can show."""
        root, parts = _resolve(self._root, folder or os.curdir)
        return str(root.joinpath(*parts))


def check_served(path: str) -> None:
    """Refuses a path that is absolute or hidden, whether or not there is such a file."""
    if os.path.isabs(path):
        raise PermissionDeniedError(
            f"{quote(path, 200)} is absolute; wanted a path relative to the data root"
        )
    if not _is_hidden(path):
        return
    # Load tries "folder/" and "." as a checkpoint's prefix before it looks inside them.
    if path.endswith(INDEX_ENDING) and not _is_hidden(path.removesuffix(INDEX_ENDING)):
        raise NotFoundError(_hidden(path).message)
    raise _hidden(path)


def leads_outside(path: str) -> PermissionDeniedError:
    return PermissionDeniedError(f"{quote(path, 200)} leads outside the data root")


def _resolve(root: Path | None, path: str) -> tuple[Path, tuple[str, ...]]:
    if root is None:
        raise FailedPreconditionError(
            f"cannot read {quote(path, 200)}: the server was started without --data-root"
        )
    check_spelling(path)
    check_served(path)
    resolved = Path(os.path.realpath(root / path))
    # Leaving and coming back by the root's own name would tell a caller what that name is.
    if os.path.normpath(path).split(os.sep)[0] == ".." or not resolved.is_relative_to(root):
        raise leads_outside(path)
    parts = resolved.relative_to(root).parts
    if _is_hidden("/".join(parts)):
        raise _hidden(path)
    return root, parts


def _is_hidden(path: str) -> bool:
    # Some object stores take a backslash for a slash.
    names = [name for name in re.split(r"[/\\]", path) if name not in ("", ".", "..")]
    if names[-2:] == _TFDS_DEFAULTS:
        del names[-2:]
    return any(name.startswith(".") for name in names)


def _hidden(path: str) -> PermissionDeniedError:
    return PermissionDeniedError(
        f"{quote(path, 200)} is hidden, or leads to something hidden; the data root serves no "
        "file or folder whose name starts with a dot, so rename it or copy it to a visible name"
    )
