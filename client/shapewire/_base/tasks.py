"""Long work that can be paused.

A task is a generator that returns its result. It yields wherever it may be paused or abandoned:
None to let others have a turn, or a Future that must be done before it goes on.
"""

from collections.abc import Generator
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

Pause: TypeAlias = Future[Any] | None
Task: TypeAlias = Generator[Pause, None, T]


def complete(task: Task[T]) -> T:
    """Runs a task to its end on this thread."""
    try:
        while True:
            if future := next(task):
                future.exception()  # This only waits. The task raises any error itself.
    except StopIteration as done:
        result: T = done.value
        return result
