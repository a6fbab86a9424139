"""The threads that wait for stores, so that no decoding worker has to."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from shapewire._base.limits import MAX_STORE_REQUESTS
from shapewire._base.per_process import PerProcess
from shapewire_server.runtime.waiting import without_frames

T = TypeVar("T")

_IDLE_SECONDS = 1


def submit(request: Callable[[], T]) -> Future[T]:
    """Requests start in the order of arrival. A process runs at most MAX_STORE_REQUESTS at once."""
    return _REQUESTERS().submit(request)


class _Requesters:
    """Unlike ThreadPoolExecutor's, its threads end when idle, and never hold up Python's exit."""

    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]]
        self._waiting = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def submit(self, request: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._unfinished += 1
            self._waiting.put((future, request))
            if self._threads < min(self._unfinished, MAX_STORE_REQUESTS):
                threading.Thread(target=self._work, name="shapewire-store", daemon=True).start()
                self._threads += 1
        return future

    def _work(self) -> None:
        while True:
            try:
                _run(*self._waiting.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._unfinished -= 1


def _run(future: Future[T], request: Callable[[], T]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(request())
    except Exception as error:
        future.set_exception(without_frames(error))


_REQUESTERS = PerProcess(_Requesters)
