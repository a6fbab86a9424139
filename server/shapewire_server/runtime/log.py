"""One JSON object a line, on standard error.

A thread does the writing, so a log that nobody reads cannot stop the server.
"""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

_MOST_UNWRITTEN = 100_000
_WRITE_EVERY_SECONDS = 0.05
_FAREWELL_SECONDS = 2


class Log:
    def __init__(self) -> None:
        self._unwritten: SimpleQueue[tuple[float, str, dict[str, object]] | None] = SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write_all, name="log", daemon=True)
        self._thread.start()

    def write(self, event: str, **details: object) -> None:
        if self._unwritten.qsize() >= _MOST_UNWRITTEN:
            self._dropped += 1
            return
        if self._dropped:
            self._unwritten.put((time.time(), "log_lines_dropped", {"count": self._dropped}))
            self._dropped = 0
        self._unwritten.put((time.time(), event, details))

    def close(self) -> None:
        self._unwritten.put(None)
        self._thread.join(_FAREWELL_SECONDS)

    def _write_all(self) -> None:
        while first := self._unwritten.get():
            time.sleep(_WRITE_EVERY_SECONDS)
            entries = [first, *(self._unwritten.get() for _ in range(self._unwritten.qsize()))]
            text = memoryview("".join(_line(*entry) for entry in entries if entry).encode())
            with suppress(OSError):
                while text:  # Not through sys.stderr, whose lock Python needs in order to exit.
                    text = text[os.write(sys.stderr.fileno(), text) :]
            if None in entries:
                return


@functools.lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def _line(seconds: float, event: str, details: dict[str, object]) -> str:
    when = f"{_second(int(seconds))}.{int(seconds % 1 * 1000):03}+00:00"
    return json.dumps({"time": when, "event": event, **details}) + "\n"
