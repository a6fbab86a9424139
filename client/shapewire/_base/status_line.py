"""The line of a terminal on which long work shows how far it has got."""

from __future__ import annotations

from typing import TextIO

# Work that has more to say than a command's own status, which gives way while there is any.
detailed: set[object] = set()


def show(terminal: TextIO, line: str) -> None:
    """Draws over the last line. An empty one clears it."""
    print(f"\r\x1b[K{line}", end="", file=terminal, flush=True)
