"""Long work that can be paused.

Such a function is a generator that yields None wherever it may be paused or abandoned, and
returns its result.
"""

from collections.abc import Generator
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]


def complete(steps: Steps[T]) -> T:
    """Runs such a function to its end, with no pause."""
    try:
        while True:
            next(steps)
    except StopIteration as done:
        result: T = done.value
        return result
