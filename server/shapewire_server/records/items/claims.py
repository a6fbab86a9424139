"""Lets one of the processes that share a cache folder build an index, while the others wait."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, TypeVar

from shapewire._base.tasks import Task

T = TypeVar("T")
_OnBytes: TypeAlias = Callable[[int], None]

_LEASE_SECONDS = 15
_RENEWAL_SECONDS = 1
_POLL_SECONDS = 0.1


class Claim:
    """An empty file, which its holder touches as the work goes on.

    Unlike a lock, it works on any file system, no forked child inherits it, and a holder that hangs
    loses it. Two holders at once only do the same work twice.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._renewed = 0.0

    def take(self) -> bool:
        """Returns False while another holds it. Where no claim can be written, anybody may work."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(exist_ok=False)
        except FileExistsError:
            return self._take_over()
        except OSError:
            pass
        self.renew()
        return True

    def renew(self) -> None:
        if abs((now := time.time()) - self._renewed) >= _RENEWAL_SECONDS:
            self._renewed = now
            with suppress(OSError):
                os.utime(self._path, (now, now))

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _take_over(self) -> bool:
        try:
            if abs(time.time() - self._path.stat().st_mtime) < _LEASE_SECONDS:
                return False
        except FileNotFoundError:  # Its holder has just finished, unless the folder is a dead link.
            return not self._path.parent.is_dir()
        except OSError:
            pass
        self.renew()
        return True


def while_claimed(path: Path, on_bytes: _OnBytes, build: Callable[[_OnBytes], Task[T]]) -> Task[T]:
    """Waits for the claim at `path`, and runs `build`, whose reports of progress renew it."""
    claim = Claim(path)
    while not claim.take():
        on_bytes(0)
        yield _a_moment()

    def on_progress(size: int) -> None:
        claim.renew()
        on_bytes(size)

    try:
        return (yield from build(on_progress))
    finally:
        claim.release()


def _a_moment() -> Future[None]:
    """Returns a pause for a job that is to ask again."""
    passed: Future[None] = Future()
    timer = threading.Timer(_POLL_SECONDS, passed.set_result, [None])
    timer.daemon = True
    timer.start()
    return passed
