"""Gives up on reads and writes that take too long."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")


class StallTimer:
    """Does as `asyncio.timeout`, with one timer for all calls: a timer each slows small calls."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadlines: dict[asyncio.Task[Any], float] = {}  # The earliest comes first.
        self._is_set = False

    async def watch(self, step: Awaitable[T]) -> T:
        """Awaits the step, or raises TimeoutError."""
        task = asyncio.current_task()
        assert task is not None
        self._deadlines[task] = time.monotonic() + self._seconds
        if not self._is_set:
            self._set(self._seconds)
        try:
            return await step
        except asyncio.CancelledError:
            if task not in self._deadlines and not task.uncancel():  # Nobody else cancelled it.
                raise TimeoutError from None
            raise
        finally:
            self._deadlines.pop(task, None)

    def _set(self, seconds: float) -> None:
        self._is_set = True
        asyncio.get_running_loop().call_later(seconds, self._cancel_overdue)

    def _cancel_overdue(self) -> None:
        self._is_set = False
        for task, deadline in list(self._deadlines.items()):
            if (seconds_left := deadline - time.monotonic()) > 0:
                self._set(seconds_left)
                return
            del self._deadlines[task]
            task.cancel()
