"""Tunes glibc's malloc for a stream of megabyte chunks. Other C libraries are left as they are."""

from __future__ import annotations

import asyncio
import ctypes

from shapewire._base.limits import MIB
from shapewire_server.runtime.budget import MemoryBudget

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_TRIM_SECONDS = 5


def keep_chunks_in_the_heap() -> None:
    """Stops glibc mapping each chunk anew, since faulting pages in costs more than filling them."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_MMAP_THRESHOLD, 8 * MIB)
        _LIBC.mallopt(_TRIM_THRESHOLD, 32 * MIB)
        _LIBC.mallopt(_ARENA_MAX, 2)


async def return_free_memory(budget: MemoryBudget) -> None:
    """Gives the holes in glibc's heap back to the system, whenever nothing is being decoded."""
    while hasattr(_LIBC, "malloc_trim"):
        await asyncio.sleep(_TRIM_SECONDS)
        if not budget.used:
            await asyncio.to_thread(_LIBC.malloc_trim, 0)
