"""Replaces files of a folder, so that a kill or a power cut leaves the old content or the new.

`scratch` is always a folder of the caller's own, directly inside the one whose files change.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from shapewire._base.disk import sync

_CURRENT = "current"


def replace_file(path: Path, content: bytes, scratch: Path) -> None:
    (partial := scratch / "partial").write_bytes(content)
    sync(partial)
    partial.replace(path)
    sync(path.parent)


def replace_together(contents: Mapping[str, bytes | None], scratch: Path) -> None:
    """Replaces several files in one step, and removes those whose content is None.

    Each first becomes a symbolic link to a copy of itself, by way of one link that all share.
    Turning that link to the new contents is the one step. Whether or not this returns, call
    `settle_links` before `scratch` is removed.
    """
    folder, old, new = scratch.parent, scratch / "old", scratch / "new"
    old.mkdir()
    new.mkdir()
    for name, content in contents.items():
        if (folder / name).exists():
            replace_file(old / name, (folder / name).read_bytes(), scratch)
        if content is not None:
            replace_file(new / name, content, scratch)
    _link(scratch / _CURRENT, Path(old.name), scratch)
    for name in contents:
        _link(folder / name, Path(scratch.name, _CURRENT, name), scratch)
    _link(scratch / _CURRENT, Path(new.name), scratch)


def settle_links(scratch: Path) -> None:
    """Turns each link that `replace_together` made into the file that it leads to."""
    if not (scratch / _CURRENT).is_symlink():
        return
    for path in list(scratch.parent.iterdir()):
        if path.is_symlink() and path.readlink().is_relative_to(scratch.name):
            if path.exists():
                (scratch / _CURRENT / path.name).replace(path)
            else:
                path.unlink()
    sync(scratch.parent)


def _link(path: Path, target: Path, scratch: Path) -> None:
    (link := scratch / "link").symlink_to(target)
    link.replace(path)
    sync(path.parent)
