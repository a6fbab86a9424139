"""How a call waits for other threads: on an event loop, or by blocking the thread that made it."""

from __future__ import annotations

import asyncio
import functools
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

from shapewire._errors import DeadlineExceededError, Error

T = TypeVar("T")


class Waiter(ABC):
    """Waits on behalf of one call. Every wait ends at the call's deadline, or on `fail`."""

    def __init__(self, timeout: float | None = None) -> None:
        self._ends = None if timeout is None else time.monotonic() + timeout
        self._failure: Error | None = None

    @property
    def seconds_left(self) -> float | None:
        return None if self._ends is None else max(0.0, self._ends - time.monotonic())

    def fail(self, error: Error) -> None:
        """Ends the waits with this error. Any thread may call it."""
        self._failure = error
        self.wake()

    def check(self) -> None:
        if self._failure:
            raise self._failure
        if self.seconds_left == 0:
            raise DeadlineExceededError("the call did not finish before its timeout")

    @abstractmethod
    async def until(self, is_done: Callable[[], object]) -> None:
        """Waits until `is_done()`, which any thread may call. Whoever makes it true must `wake`."""

    @abstractmethod
    def wake(self) -> None:
        """Makes the waits check their conditions again. Any thread may call it."""

    async def take_turns(self) -> None:
        """Lets whatever shares the call's thread run, and then does `check`."""
        self.check()

    def soon(self, callback: Callable[[], None]) -> None:
        """Runs `callback` on the call's event loop, or else at once. Any thread may call it."""
        callback()

    @abstractmethod
    def ahead(self, items: AsyncIterable[T], depth: Callable[[], int]) -> AsyncIterator[T]:
        """Yields the items, while up to `depth()` more are made ahead of the caller."""

    @abstractmethod
    def close(self) -> None:
        """Stops the work that `ahead` has started."""


class LoopWaiter(Waiter):
    def __init__(self, timeout: float | None = None) -> None:
        super().__init__(timeout)
        self._loop = asyncio.get_running_loop()
        self._waits: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def until(self, is_done: Callable[[], object]) -> None:
        self.check()
        while not is_done():
            woken = self._loop.create_future()
            self._waits[woken] = is_done
            seconds = self.seconds_left
            timer = None if seconds is None else self._loop.call_later(seconds, _resolve, woken)
            try:
                if not is_done() and not self._failure:  # A wake may have come just before.
                    await woken
            finally:
                del self._waits[woken]
                if timer:
                    timer.cancel()
            self.check()

    def wake(self) -> None:
        for woken, is_done in self._waits.copy().items():
            if self._failure or is_done():
                self.soon(functools.partial(_resolve, woken))

    async def take_turns(self) -> None:
        await asyncio.sleep(0)
        self.check()

    def soon(self, callback: Callable[[], None]) -> None:
        try:
            self._loop.call_soon_threadsafe(callback)
        except RuntimeError:  # A user's loop has closed, so nothing can run beside this.
            with suppress(RuntimeError):
                callback()

    async def ahead(self, items: AsyncIterable[T], depth: Callable[[], int]) -> AsyncIterator[T]:
        made: asyncio.Queue[tuple[T] | Exception | None] = asyncio.Queue()
        is_asked = asyncio.Event()

        async def make() -> None:
            try:
                async for item in items:
                    made.put_nowait((item,))
                    del item
                    if made.qsize() >= depth():
                        is_asked.clear()
                        await is_asked.wait()
                made.put_nowait(None)
            except Exception as error:
                made.put_nowait(without_frames(error))

        task = asyncio.create_task(make())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            while entry := await made.get():
                if isinstance(entry, Exception):
                    raise entry
                if made.qsize() < depth():
                    is_asked.set()
                yield entry[0]
                if made.empty():
                    is_asked.set()
        finally:
            task.cancel()

    def close(self) -> None:
        if not self._loop.is_closed():
            for task in self._tasks:
                task.cancel()


class ThreadWaiter(Waiter):
    """Waits by blocking, and never suspends. It uses a bare lock, which Ctrl-C cannot break."""

    def __init__(self, timeout: float | None = None) -> None:
        super().__init__(timeout)
        self._asleep = threading.Lock()
        self._is_done: Callable[[], object] | None = None

    async def until(self, is_done: Callable[[], object]) -> None:
        self._is_done = is_done
        try:
            self.check()
            while not is_done():
                seconds = self.seconds_left
                self._asleep.acquire(timeout=-1 if seconds is None else seconds)
                self.check()
        finally:
            self._is_done = None

    def wake(self) -> None:
        # A thread that is woken for nothing would still take its turn at the GIL.
        is_done = self._is_done
        if self._failure or (is_done and is_done()):
            with suppress(RuntimeError):  # It has been woken already.
                self._asleep.release()

    async def ahead(self, items: AsyncIterable[T], depth: Callable[[], int]) -> AsyncIterator[T]:
        made: deque[T] = deque()
        failure = None
        try:
            async for item in items:
                made.append(item)
                del item
                while len(made) > depth():
                    yield made.popleft()
        except Exception as error:
            failure = without_frames(error)
        while made:
            yield made.popleft()
        if failure:
            raise failure

    def close(self) -> None:
        pass


def without_frames(error: Exception) -> Exception:
    """Drops the traceback of one of our own errors. A bug's is kept, for the log.

    Tracebacks make cycles, which would keep a call's buffers until some later collection.
    """
    if isinstance(error, Error):
        error.__traceback__ = error.__context__ = None
    return error


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
