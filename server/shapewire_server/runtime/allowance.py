"""Limits how much a decoder may produce and hold."""

from __future__ import annotations

import sys
import weakref
from typing import Protocol

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._errors import ResourceExhaustedError
from shapewire_server.runtime.locks import ProcessLock


class Memory(Protocol):
    @property
    def spare(self) -> int: ...

    def hold(self, size: int) -> None: ...

    def release(self, size: int) -> None: ...


class Unmetered:
    """Memory that is not charged to any budget."""

    spare = sys.maxsize

    def hold(self, size: int) -> None:
        pass

    def release(self, size: int) -> None:
        pass


class Allowance:
    """A decoder asks this before it allocates. It never waits, and workers may share it.

    It never calls its `Memory` while it has its own lock. The garbage collector may release a
    buffer on a thread that has the budget's lock, and the two threads would wait for each other.
    """

    def __init__(self, max_tensor_bytes: int, memory: Memory) -> None:
        self.limit = max_tensor_bytes
        self._memory = memory
        self._produced = 0
        self._held = 0
        self._lock = ProcessLock()

    @property
    def spare(self) -> int:
        """The memory that may now be spent on work that nobody has asked for yet."""
        return self._memory.spare

    def check(self, size: int, what: str) -> None:
        """Refuses `size` more bytes of output if they would pass the cap."""
        if self._produced + size > self.limit:
            raise ResourceExhaustedError(
                f"{what} needs at least {self._produced + size} bytes, "
                f"but --max-tensor-bytes is {self.limit}"
            )

    def produce(self, size: int, what: str) -> None:
        """Counts output against the cap."""
        with self._lock():
            self.check(size, what)
            self._produced += size

    def hold(self, size: int) -> None:
        """Counts memory against the server's budget, until it is released or the call ends."""
        self._memory.hold(size)
        with self._lock():
            self._held += size

    def release(self, size: int) -> None:
        with self._lock():
            size = min(size, self._held)  # A buffer may outlive `release_all`.
            self._held -= size
        self._memory.release(size)

    def release_all(self) -> None:
        self.release(self._held)

    def allocate(self, size: int) -> ByteArray:
        """Allocates memory that is charged until the last view of it is dropped."""
        self.hold(size)
        return self._released_with(allocate(size), size)

    def adopt(self, block: Bytes) -> ByteArray:
        """Charges a small block that a library made, until the last view of it is dropped."""
        self.hold(len(block))
        return self.adopt_held(block)

    def adopt_held(self, block: Bytes) -> ByteArray:
        """Like `adopt`, for a block whose size was given to `hold` before the block was made."""
        # NumPy's views skip an array that does not own its memory. A memoryview keeps it alive.
        return view_bytes(self._released_with(view_bytes(block), len(block)).data)

    def _released_with(self, array: ByteArray, size: int) -> ByteArray:
        weakref.finalize(array, self.release, size).atexit = False
        return array

    def reserve(self, size: int, what: str) -> None:
        """Counts output that is held whole against both the cap and the budget."""
        self.produce(size, what)
        self.hold(size)

    def for_batch(self) -> Allowance:
        """Returns a child allowance with a fresh cap, whose memory can be released at once."""
        return Allowance(self.limit, self)
