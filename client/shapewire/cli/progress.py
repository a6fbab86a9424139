"""A status line for work that takes long, shown only in a terminal."""

from __future__ import annotations

import threading
import time
from typing import Self, TextIO

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class Progress:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._bytes = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def add(self, size: int) -> None:
        self._bytes += size

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()
        self._thread.join()

    def _draw(self) -> None:
        started = time.monotonic()
        if not self._terminal.isatty() or self._done.wait(_QUIET_SECONDS):
            return
        while not self._done.is_set():
            moved = f", {self._bytes / 1e6:,.0f} MB moved" if self._bytes else ""
            self._show(f"working: {time.monotonic() - started:.1f} s{moved}")
            self._done.wait(_REDRAW_SECONDS)
        self._show("")

    def _show(self, line: str) -> None:
        print(f"\r\x1b[K{line}", end="", file=self._terminal, flush=True)
