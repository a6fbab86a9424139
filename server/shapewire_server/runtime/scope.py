"""Ties a call's jobs and memory to the call's lifetime."""

from __future__ import annotations

from collections.abc import Callable

from shapewire._base.limits import CHUNK_BYTES
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.runtime.budget import MemoryBudget, Reservation
from shapewire_server.runtime.pool import Work, WorkerPool
from shapewire_server.runtime.waiting import Waiter

JOB_BYTES = 4 * CHUNK_BYTES  # A job's input and output together.


def budget_for(workers: int, memory_bytes: int, backlog: int) -> MemoryBudget:
    wanted = (workers + 2) * JOB_BYTES
    admission_bytes = max(JOB_BYTES, min(wanted, memory_bytes // 4))
    return MemoryBudget("--memory-bytes", memory_bytes, admission_bytes, backlog)


class Scope:
    """A call's jobs, its memory, and whatever must be let go when it ends."""

    def __init__(
        self, pool: WorkerPool, budget: MemoryBudget, max_tensor_bytes: int, waiter: Waiter
    ) -> None:
        self.work = Work(pool, max(1, budget.admission_bytes // JOB_BYTES - 1), waiter)
        # These run, last first, when the call is over and its workers have stopped.
        self.cleanups: list[Callable[[], None]] = []
        self._max_tensor_bytes = max_tensor_bytes
        self.use_memory(budget)

    def use_memory(self, budget: MemoryBudget) -> None:
        self.budget = budget
        self._reservation = Reservation(budget)
        self.cleanups.append(self._reservation.close)
        self.allowance = Allowance(self._max_tensor_bytes, self._reservation)

    async def admit(self) -> None:
        """Waits until the budget admits the call. Until then gRPC holds the client back."""
        await self._reservation.admit(self.work.waiter)

    def return_admission(self) -> None:
        """Frees the admission. The call may then idle for hours, but must charge all it holds."""
        self._reservation.return_admission()

    def close(self) -> None:
        self.work.stop(self._clean_up)

    def _clean_up(self) -> None:
        while self.cleanups:
            self.cleanups.pop()()
