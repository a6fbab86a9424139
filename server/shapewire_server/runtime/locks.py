"""A lock that a forked child does not inherit."""

from __future__ import annotations

import os
import threading


class ProcessLock:
    """A lock that is made anew after a fork. Use it as `with lock():`.

    A child lets go of its parent's objects, which give back their memory, perhaps while the
    inherited lock is held by a thread that the child does not have.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()  # The garbage collector may give back memory at any time.

    def __call__(self) -> threading.RLock:
        if self._process != os.getpid():
            self._lock, self._process = threading.RLock(), os.getpid()
        return self._lock
