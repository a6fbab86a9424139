"""A status line for work that takes long, shown only in a terminal."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from typing import Self, TextIO, TypeVar

from shapewire._base import status_line

T = TypeVar("T")

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class Progress:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self.records = self._bytes = 0
        self._tensors_begun = self._tensors_in_all = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def add(self, size: int) -> None:
        self._bytes += size

    def counting(self, tensors: Iterable[T], total: int) -> Iterator[T]:
        """Counts the tensors as they pass. Unlike a loop, it keeps none while the next is read."""

        def count(tensor: T) -> T:
            self._tensors_begun += 1
            return tensor

        self._tensors_begun, self._tensors_in_all = 0, total
        return map(count, tensors)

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
            begun, total = self._tensors_begun, self._tensors_in_all
            tensors = f", tensor {begun:,} of {total:,}" if begun else ""
            records = f", {self.records:,} records" if self.records else ""
            self._show(f"working: {time.monotonic() - started:.1f} s{tensors}{records}{moved}")
            self._done.wait(_REDRAW_SECONDS)
        self._show("")

    def _show(self, line: str) -> None:
        if not status_line.detailed:
            status_line.show(self._terminal, line)
