"""The threads that do all decoding, and the jobs that each call gives them.

Jobs run in arrival order. No call has more than a few queued, and a long job gives up its thread
every few milliseconds, so a small call never waits long behind a large one.
"""

from __future__ import annotations

import inspect
import os
import queue
import sys
import threading
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from types import GeneratorType
from typing import Any, Generic, TypeVar, overload

from shapewire._base.limits import KIB
from shapewire._base.tasks import Pause, Task, complete
from shapewire._errors import CancelledError
from shapewire_server.runtime.waiting import Waiter, without_frames

T = TypeVar("T")
R = TypeVar("R")

SMALL_BYTES = 16 * KIB  # Handing so little to a worker costs more than the work itself.
_TURN_SECONDS = 0.003
_WORKER = threading.local()  # On a worker, `job` is the one whose turn it is.


class Job(Generic[R]):
    """A function that a worker runs. Awaiting it gives its result, or raises its error."""

    _result: R

    def __init__(self, owner: Work, steps: Task[R]) -> None:
        self.is_done = False
        self._owner = owner
        self._steps = steps
        self._error: Exception | None = None

    def __await__(self) -> Generator[Any, None, R]:
        yield from self._owner.waiter.until(lambda: self.is_done).__await__()
        if self._error:
            raise self._error
        return self._result

    def take_turn(self) -> bool:
        """Runs on a worker for a few milliseconds. Returns whether it needs another turn now."""
        turn_ends = time.monotonic() + _TURN_SECONDS
        try:
            while not self._owner.is_stopped:
                if future := next(self._steps):
                    self._owner.park(self, future)
                    return False
                if time.monotonic() > turn_ends:
                    return True
            self._steps.close()
            self._error = CancelledError("the call is over")
        except StopIteration as done:
            self._result = done.value
        except Exception as failure:
            self._error = without_frames(failure)
        self.is_done = True
        self._owner.note_done(self)
        return False


class WorkerPool:
    """Up to `size` threads, which start as jobs arrive, and never hold up Python's exit.

    Args:
        niceness: Puts decoding behind the process's other threads, where the system allows that.
        idle_seconds: A thread ends once it has had no job for this long.
    """

    def __init__(
        self, size: int, niceness: int = 0, name: str = "worker", idle_seconds: float | None = None
    ) -> None:
        self.size = size
        self._niceness = niceness
        self._idle_seconds = idle_seconds
        self._jobs: queue.SimpleQueue[Job[Any] | None] = queue.SimpleQueue()
        self._running: set[Job[Any]] = set()
        self._unstarted = [f"shapewire-{name}-{index}" for index in reversed(range(size))]
        self._threads: set[threading.Thread] = set()

    @property
    def busy(self) -> int:
        return len(self._running)

    @property
    def queued(self) -> int:
        return self._jobs.qsize()

    def submit(self, job: Job[Any]) -> None:
        self._jobs.put(job)
        self._start_thread()

    def close(self, *, wait: bool = True) -> None:
        self._unstarted.clear()
        for _ in range(self.size):
            self._jobs.put(None)
        for thread in self._threads.copy() if wait else ():
            thread.join()

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Has another thread take the place of this worker, which is about to block."""
        self._start(threading.current_thread().name, 0)  # It inherits the niceness.
        self._running.discard(_WORKER.job)
        try:
            yield
        finally:
            self._running.add(_WORKER.job)
            self._jobs.put(None)  # One thread is now too many.

    def _start_thread(self) -> None:
        if self._unstarted:
            with suppress(IndexError):  # Another caller started the last one.
                self._start(self._unstarted.pop(), self._niceness)

    def _start(self, name: str, niceness: int) -> None:
        threading.Thread(target=self._work, args=(niceness,), name=name, daemon=True).start()

    def _work(self, niceness: int) -> None:
        self._threads.add(thread := threading.current_thread())
        if niceness and sys.platform == "linux":  # Only there does this affect one thread.
            os.nice(niceness)
        try:
            while job := self._jobs.get(timeout=self._idle_seconds):
                self._running.add(job)
                _WORKER.job = job
                goes_on = job.take_turn()
                self._running.discard(job)
                if goes_on:
                    self._jobs.put(job)
                del job, _WORKER.job  # An idle thread must not keep a buffer alive.
        except queue.Empty:
            self._unstarted.append(thread.name)
            if self.queued:  # It arrived just now, and may have found no thread to start.
                self._start_thread()
        self._threads.remove(thread)


class Work:
    """Starts one call's jobs on the pool, and stops them when the call ends."""

    def __init__(self, pool: WorkerPool, depth: int, waiter: Waiter) -> None:
        self.waiter = waiter
        self.workers = pool.size
        self.depth = depth  # Jobs in flight that are enough to occupy every worker.
        self.is_stopped = False
        self.pool = pool
        self._blocked: set[queue.SimpleQueue[object]] = set()
        self._unfinished: set[Job[Any]] = set()
        self._parked: dict[Job[Any], bool] = {}
        self._when_idle: list[Callable[[], None]] = []

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    @overload
    def run(self, job: Callable[..., Task[R]], *args: Any) -> Job[R]: ...

    @overload
    def run(self, job: Callable[..., R], *args: Any) -> Job[R]: ...

    def run(self, job: Callable[..., Any], *args: Any) -> Job[Any]:
        """Runs `job` on a worker. A generator function may be paused or dropped at each yield."""
        steps = job(*args) if inspect.isgeneratorfunction(job) else one_step(job, *args)
        started = Job(self, steps)
        self._unfinished.add(started)
        try:
            self.pool.submit(started)
        except BaseException:  # Ctrl-C. The call's end must not wait for a job that may never run.
            self._unfinished.discard(started)
            raise
        return started

    @overload
    async def run_sized(self, size: int, job: Callable[..., Task[R]], *args: Any) -> R: ...

    @overload
    async def run_sized(self, size: int, job: Callable[..., R], *args: Any) -> R: ...

    async def run_sized(self, size: int, job: Callable[..., Any], *args: Any) -> Any:
        """Does as `run`, but runs a small job at once, on the call's own thread.

        Args:
            size: Bounds the bytes that the job reads and writes. The job must never wait.
        """
        if size > SMALL_BYTES:
            return await self.run(job, *args)
        result = job(*args)
        return complete(result) if isinstance(result, GeneratorType) else result

    def spawn(self, steps: Task[R]) -> Future[R]:
        """Like `run`, but gives a Future, which another job can wait for by yielding it."""
        future: Future[R] = Future()

        def reporting() -> Task[None]:
            try:
                future.set_result((yield from steps))
            except Exception as failure:
                future.set_exception(without_frames(failure))

        self.run(reporting)
        return future

    @overload
    def map(
        self, job: Callable[[T], Task[R]], items: AsyncIterable[T], further: int = 0
    ) -> AsyncIterator[R]: ...

    @overload
    def map(
        self, job: Callable[[T], R], items: AsyncIterable[T], further: int = 0
    ) -> AsyncIterator[R]: ...

    async def map(
        self, job: Callable[[T], Any], items: AsyncIterable[T], further: int = 0
    ) -> AsyncIterator[Any]:
        """Gives each item's result in order, with `depth` plus `further` jobs running ahead."""
        jobs = (self.run(job, item) async for item in items)
        async for started in self.ahead(jobs, self.depth + further):
            yield await started

    def ahead(self, items: AsyncIterable[T], depth: int = 1) -> AsyncIterator[T]:
        """Yields the items, while up to `depth` more are made ahead of the caller."""
        return self.waiter.ahead(items, lambda: depth)

    def stop(self, when_idle: Callable[[], None]) -> None:
        """Drops what has not run, and calls `when_idle` once no worker is using its memory."""
        self.waiter.close()
        self._when_idle.append(when_idle)
        self.cancel()
        if not self._unfinished:
            self._report_idle()

    def cancel(self) -> None:
        """Ends each job at its next pause, or in its present wait. Any thread may call it."""
        self.is_stopped = True
        for job in list(self._parked):
            self._resume(job)
        for woken in self._blocked.copy():
            woken.put(None)

    def block_on(self, future: Future[Any]) -> None:
        """Waits in a job that cannot yield. The pool loses no worker meanwhile."""
        woken: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._blocked.add(woken)
        future.add_done_callback(lambda _: woken.put(None))
        if not self.is_stopped:
            with self.pool.standing_in():
                woken.get()
        self._blocked.remove(woken)
        if self.is_stopped:
            raise CancelledError("the call is over")

    def park(self, job: Job[Any], future: Future[Any]) -> None:
        """Sets a job aside until the future is done. A worker calls this."""
        self._parked[job] = True
        future.add_done_callback(lambda _: self._resume(job))
        if self.is_stopped:
            self._resume(job)

    def _resume(self, job: Job[Any]) -> None:
        if self._parked.pop(job, False):  # Of two threads, only one finds it.
            self.pool.submit(job)

    def note_done(self, job: Job[Any]) -> None:
        """Wakes the call that waits for the job. The worker that finished it calls this."""
        self._unfinished.discard(job)
        self.waiter.wake()
        if self._when_idle and not self._unfinished:
            self.waiter.soon(self._report_idle)

    def _report_idle(self) -> None:
        try:
            when_idle = self._when_idle.pop()
        except IndexError:  # Another thread got here first.
            return
        when_idle()


def current_work() -> Work | None:
    """Returns the owner of the job that this thread is running, if it is a worker."""
    job: Job[Any] | None = getattr(_WORKER, "job", None)
    return job._owner if job else None


def finished(pause: Pause) -> Task[None]:
    """Pauses a job until the Future is done, and raises its error if it has one."""
    yield pause
    if pause:
        pause.result()


async def each(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


def one_step(job: Callable[..., R], *args: Any) -> Task[R]:
    yield from ()
    return job(*args)
