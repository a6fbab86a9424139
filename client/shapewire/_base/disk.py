"""Makes what was written outlast a power cut."""

from __future__ import annotations

import os


def sync(path: str | os.PathLike[str]) -> None:
    """Waits until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
