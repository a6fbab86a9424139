"""Values that a forked child must not share with its parent."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Makes a value when it is first called in each process. A pickle leaves the value behind.

    An inherited value stays here untouched, since even dropping it could disturb its owner.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def __call__(self) -> T:
        return self._values.get(os.getpid()) or self._values.setdefault(os.getpid(), self._make())

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._make,)

    def if_made(self) -> T | None:
        return self._values.get(os.getpid())
