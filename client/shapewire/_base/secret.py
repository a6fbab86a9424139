"""Keeps a token, a key or a signed URL out of pickles, which end up in checkpoints."""

from __future__ import annotations

import os
from collections.abc import Hashable
from multiprocessing.reduction import ForkingPickler
from typing import Any, Generic, TypeVar

T = TypeVar("T", bound=Hashable)

_TICKETS: dict[tuple[str, Any], bytes] = {}
_KNOWN: dict[tuple[str, bytes | None], Any] = {}  # With no ticket, the owner's latest.


class Secret(Generic[T]):
    """A value that only multiprocessing's own pickler passes on, over the pipe to a worker.

    Any other pickle holds a random ticket, which finds the value in the process that made it, and
    in that process's forks. Elsewhere, a copy takes the latest secret of the same owner.

    Args:
        owner: All that the secret may be sent to, such as a server's address.
    """

    def __init__(self, owner: str, value: T | None, ticket: bytes | None = None) -> None:
        if value is not None:
            ticket = _TICKETS.setdefault((owner, value), os.urandom(16))
            _KNOWN[owner, ticket] = _KNOWN[owner, None] = value
        self._owner, self._ticket = owner, ticket

    def reveal(self) -> T | None:
        """Returns the value, or None if this process knows none for its owner."""
        return _KNOWN.get((self._owner, self._ticket)) or _KNOWN.get((self._owner, None))


ForkingPickler.register(Secret, lambda kept: (Secret, (kept._owner, kept.reveal(), kept._ticket)))
