"""The threads that wait for stores, so that no decoding worker has to."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from shapewire._base.limits import MAX_STORE_REQUESTS
from shapewire._base.per_process import PerProcess
from shapewire_server.runtime.pool import Work, WorkerPool, one_step
from shapewire_server.runtime.waiting import ThreadWaiter

T = TypeVar("T")

_POOL = PerProcess(lambda: WorkerPool(MAX_STORE_REQUESTS, name="store", idle_seconds=1))


def submit(request: Callable[[], T]) -> Future[T]:
    """Requests start in the order of arrival. A process runs at most MAX_STORE_REQUESTS at once."""
    return Work(_POOL(), 1, ThreadWaiter()).spawn(one_step(request))
