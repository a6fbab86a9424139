"""The threads that wait for stores, so that no decoding worker has to."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from shapewire._base.limits import MAX_STORE_REQUESTS
from shapewire._base.per_process import PerProcess
from shapewire_server.runtime.pool import Work, WorkerPool, current_work, one_step
from shapewire_server.runtime.waiting import ThreadWaiter

T = TypeVar("T")

_POOL = PerProcess(lambda: WorkerPool(MAX_STORE_REQUESTS, name="store", idle_seconds=1))


def submit(request: Callable[[], T]) -> Future[T]:
    """Requests start in the order of arrival. A process runs at most MAX_STORE_REQUESTS at once."""
    return Work(_POOL(), 1, ThreadWaiter()).spawn(one_step(request))


def ask(request: Callable[[], T]) -> T:
    """Makes a request for code that cannot yield, and returns the answer."""
    work = current_work()
    return request() if work and work.pool is _POOL() else await_answer(submit(request))


def await_answer(future: Future[T]) -> T:
    """Blocks until the store answers. In a job, that holds no worker and ends with the call."""
    if work := current_work():
        work.block_on(future)
    return future.result()
