"""Gives up on reads and writes that take too long."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")


class StallTimer:
    """Does as `asyncio.timeout`, with one timer for all calls: a timer each slows small calls."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._deadlines: dict[asyncio.Task[Any], float] = {}  # The earliest comes first.
        self._is_set = False

    async def watch(self, step: Awaitable[T]) -> T:
        """Awaits the step, or raises TimeoutError."""
        task = asyncio.current_task(self._loop)
        assert task is not None
        self._deadlines[task] = deadline = self._loop.time() + self._seconds
        if not self._is_set:
            self._set(deadline)
        try:
            return await step
        except asyncio.CancelledError:
            if task not in self._deadlines and not task.uncancel():  # Nobody else cancelled it.
                raise TimeoutError from None
            raise
        finally:
            self._deadlines.pop(task, None)

    def _set(self, deadline: float) -> None:
        self._is_set = True
        self._loop.call_at(deadline, self._cancel_overdue)

    def _cancel_overdue(self) -> None:
        self._is_set = False
        for task, deadline in list(self._deadlines.items()):
            if deadline > self._loop.time():
                self._set(deadline)
                return
            del self._deadlines[task]
            task.cancel()
