"""A lock that a forked child does not inherit."""

from __future__ import annotations

import threading

from shapewire._base.per_process import PerProcess


class ProcessLock(PerProcess["threading.RLock"]):
    """A lock that is made anew after a fork. Use it as `with lock():`.

    A child lets go of its parent's objects, which give back their memory, perhaps while the
    inherited lock is held by a thread that the child does not have.
    """

    def __init__(self) -> None:
        super().__init__(threading.RLock)  # The garbage collector may give back memory at any time.
