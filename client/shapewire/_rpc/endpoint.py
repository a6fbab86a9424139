"""A server's address with the credentials for it, which stay out of pickles.

Only multiprocessing's own pickler, which writes to the pipe of a worker, passes credentials on. Any
other pickle holds the address alone. Its copy takes the credentials, and the TLS settings with
them, from a client that its own process has made for that very address.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

from shapewire._errors import UnauthenticatedError, quote


class Tls(NamedTuple):
    """The contents of the PEM files, in the order that gRPC takes."""

    authorities: bytes | None
    key: bytes | None
    certificate: bytes | None


@dataclass(frozen=True)
class Endpoint:
    """Where a client connects, and how.

    Attributes:
        ticket: Set only in a copy whose credentials were left out. A random key that finds
            them in the process that made the original, and in that process's forks.
    """

    address: str
    token: str | None = field(default=None, repr=False)
    tls: Tls | None = field(default=None, repr=False)
    ticket: bytes | None = None

    def __post_init__(self) -> None:
        if self._has_secrets:
            _TICKETS.setdefault(self, os.urandom(16))
            _KNOWN[self.address, _TICKETS[self]] = _KNOWN[self.address, None] = self

    def __reduce__(self) -> tuple[Any, ...]:
        if self._has_secrets:
            return Endpoint, (self.address, None, None, _TICKETS[self])
        return _reduce_with_secrets(self)

    def with_credentials(self) -> Endpoint:
        """Returns this endpoint or, for a copy with no credentials, the one that has them."""
        if found := self._found():
            return found
        raise UnauthenticatedError(
            f"this client of {quote(self.address, 200)} came from a pickle, which holds no token "
            "and no TLS key; first call shapewire.connect in this process, with that address and "
            "its credentials"
        )

    @property
    def _has_secrets(self) -> bool:
        return bool(self.token or (self.tls and self.tls.key))

    def _found(self) -> Endpoint | None:
        if self.ticket is None:
            return self
        return _KNOWN.get((self.address, self.ticket)) or _KNOWN.get((self.address, None))


def _reduce_with_secrets(endpoint: Endpoint) -> tuple[Any, ...]:
    found = endpoint._found() or endpoint
    return Endpoint, (found.address, found.token, found.tls, found.ticket)


_TICKETS: dict[Endpoint, bytes] = {}
_KNOWN: dict[tuple[str, bytes | None], Endpoint] = {}  # With no ticket, the address's latest.
ForkingPickler.register(Endpoint, _reduce_with_secrets)
