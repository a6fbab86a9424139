"""Keeps a store's folder and files from other users."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shapewire._base.disk import sync


def make_folder(folder: Path) -> None:
    """Makes the folder and its missing parents, for this user alone, and syncs their names."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    with suppress(PermissionError):  # A parent may be writable, but not readable.
        sync(folder.parent)


def restrict(folder: Path, files: Sequence[Path]) -> None:
    """Takes other users' access away from the files, and from a folder that holds nothing else."""
    modes = dict.fromkeys(files, 0o600)
    if set(folder.iterdir()) <= set(files):
        modes[folder] = 0o700
    for path, mode in modes.items():
        # Only the owner may do this, and a mounted volume is often root's.
        with suppress(FileNotFoundError, PermissionError):
            path.chmod(mode)
