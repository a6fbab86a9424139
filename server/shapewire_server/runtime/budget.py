"""Admits calls as memory allows. Any thread may use all of this.

A call waits for a fixed `admission_bytes`, which covers its chunks in flight. To hold more it asks
without waiting, so calls that grow can never deadlock. Admissions take at most half of the budget,
so a crowd of small calls cannot starve the growth of a large one.
"""

from __future__ import annotations

from shapewire._errors import Error, ResourceExhaustedError
from shapewire_server.runtime.locks import ProcessLock
from shapewire_server.runtime.waiting import Waiter


class MemoryBudget:
    def __init__(self, flag: str, total: int, admission_bytes: int, backlog: int) -> None:
        self.total = total
        self.admission_bytes = admission_bytes
        self.used = 0
        self._flag = flag
        self._backlog = backlog
        self._most_admitted = max(1, total // 2 // admission_bytes)
        self._admitted = 0
        self._waiting: dict[Reservation, Waiter] = {}  # In the order of arrival.
        self._lock = ProcessLock()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def spare(self) -> int:
        """The memory that may be spent on work that nobody has asked for yet."""
        return max(0, self.total // 4 - self.used)

    @property
    def is_ample(self) -> bool:
        return self.spare > 0

    def refuse_waiting(self, error: Error) -> None:
        with self._lock():
            waiters, self._waiting = self._waiting.values(), {}
        for waiter in waiters:
            waiter.fail(error)

    def take(self, size: int) -> None:
        with self._lock():
            self._check_room(size, already_held=0)
            self.used += size

    def overdraw(self, size: int) -> None:
        """Counts memory that is already in use, even if that passes the total."""
        with self._lock():
            self.used += size

    def give_back(self, size: int) -> None:
        with self._lock():
            self.used -= size
            self._admit_waiting()

    def _check_room(self, size: int, already_held: int) -> None:
        needed = size + already_held
        if needed > self.total:
            raise ResourceExhaustedError(
                f"the call needs at least {needed} bytes of memory, "
                f"but {self._flag} is {self.total}"
            )
        if self.used + size > self.total:
            raise ResourceExhaustedError(
                f"the call needs {size} more bytes of memory, but only "
                f"{max(0, self.total - self.used)} of {self.total} ({self._flag}) are free now",
                retryable=True,
            )

    def _line_up(self, reservation: Reservation, waiter: Waiter) -> None:
        with self._lock():
            if not self._waiting and self._has_room():
                self._admit(reservation)
                return
            self._waiting[reservation] = waiter
            self._admit_waiting()
            if reservation in self._waiting and len(self._waiting) > self._backlog:
                del self._waiting[reservation]
                raise ResourceExhaustedError(
                    f"the server's memory is in use, and {len(self._waiting)} calls are already "
                    "waiting for it (--backlog)",
                    retryable=True,
                )

    def _admit_waiting(self) -> None:
        while self._waiting:
            if not self._has_room():
                if not self._admitted:  # Nothing that is running is sure to give memory back.
                    self.refuse_waiting(self._starved())
                return
            reservation = next(iter(self._waiting))
            waiter = self._waiting.pop(reservation)
            self._admit(reservation)
            waiter.wake()

    def _has_room(self) -> bool:
        is_below_most = self._admitted < self._most_admitted
        return is_below_most and self.used + self.admission_bytes <= self.total

    def _admit(self, reservation: Reservation) -> None:
        self._admitted += 1
        self.used += self.admission_bytes
        reservation.admission_bytes = self.admission_bytes

    def _starved(self) -> Error:
        return ResourceExhaustedError(
            f"open readers of records hold {self.used} of the {self.total} bytes of {self._flag}, "
            f"and a call needs {self.admission_bytes} to start; finish or close some of them",
            retryable=True,
        )


class Reservation:
    """The memory that one call holds: its admission, if any, and what it asked for beyond that.

    Its counts and the budget's are updated in neighbouring statements with no call between them,
    so that Ctrl-C cannot leave them out of step.
    """

    admission_bytes = _charged = 0  # For `__del__`, even if `__init__` never ran.

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._held = 0
        self._has_lined_up = False

    @property
    def spare(self) -> int:
        return self._budget.spare

    async def admit(self, waiter: Waiter) -> None:
        """Waits the call's turn for admission. However the wait ends, `close` must follow."""
        self._has_lined_up = True
        self._budget._line_up(self, waiter)
        if not self.admission_bytes:
            await waiter.until(lambda: self.admission_bytes)

    def hold(self, size: int) -> None:
        """Accounts for memory that is about to be allocated. Never waits."""
        budget = self._budget
        with budget._lock():
            charge = self._beyond_admission(self._held + size)
            if not (charge or self._charged):
                self._held += size  # As in every small call.
                return
            growth = charge - self._charged
            if size > 0 and growth > 0:
                budget._check_room(growth, self.admission_bytes + self._charged)
            self._held += size
            self._recharge()

    def release(self, size: int) -> None:
        self.hold(-min(size, self._held))  # A buffer may outlive its call.

    def return_admission(self) -> None:
        """Gives `admission_bytes` back. From then on, the call is charged only what it holds."""
        with self._budget._lock():
            self._return_admission()

    def close(self) -> None:
        if not (self._has_lined_up or self._held or self._charged):  # As in most queue calls.
            return
        with self._budget._lock():
            self._budget._waiting.pop(self, None)
            self._held = 0
            self._return_admission()

    def __del__(self) -> None:
        # Ctrl-C may cut short the end of a call in its caller's process.
        if self.admission_bytes or self._charged:
            self.close()

    def _return_admission(self) -> None:
        if self.admission_bytes:
            self._budget._admitted -= 1
            self._budget.used -= self.admission_bytes
            self.admission_bytes = 0
        self._recharge()

    def _beyond_admission(self, held: int) -> int:
        # A quarter of the admission covers what is held, so small calls are never refused.
        return max(0, held - self.admission_bytes // 4)

    def _recharge(self) -> None:
        charge = self._beyond_admission(self._held)
        self._budget.used += charge - self._charged
        self._charged = charge
        self._budget._admit_waiting()
