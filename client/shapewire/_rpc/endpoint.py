"""A server's address, with the credentials for it."""

from __future__ import annotations

from typing import NamedTuple

from shapewire._base.secret import Secret
from shapewire._errors import UnauthenticatedError, quote


class Tls(NamedTuple):
    """The contents of the PEM files, in the order that gRPC takes."""

    authorities: bytes | None
    key: bytes | None
    certificate: bytes | None


class Endpoint:
    """Where a client connects, and how. With a token or a key, the TLS settings are secret too."""

    def __init__(self, address: str, token: str | None = None, tls: Tls | None = None) -> None:
        self.address = address
        self._secret = Secret(address, (token, tls)) if token or (tls and tls.key) else None
        self._tls = None if self._secret else tls

    def credentials(self) -> tuple[str | None, Tls | None]:
        """Returns the token and the TLS settings."""
        if found := self._secret.reveal() if self._secret else (None, self._tls):
            return found
        raise UnauthenticatedError(
            f"this client of {quote(self.address, 200)} came from a pickle, which holds no token "
            "and no TLS key; first call shapewire.connect in this process, with that address and "
            "its credentials"
        )
