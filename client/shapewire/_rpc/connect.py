"""Checks the arguments of `connect`, and makes a session from them."""

from __future__ import annotations

import functools
from typing import Any

from shapewire._base.per_process import PerProcess
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote
from shapewire._rpc.asyncio_transport import AsyncioTransport
from shapewire._rpc.endpoint import Endpoint, Tls
from shapewire._rpc.private_server import PrivateServer
from shapewire._rpc.retries import Deadline
from shapewire._rpc.session import Session
from shapewire._rpc.transport import Transport
from shapewire._shape import whole_number
from shapewire._wire.addresses import is_local
from shapewire._wire.credentials import TOKEN, PemFile, read_pem
from shapewire._wire.flags import own_variables

DEFAULT_RETRIES = 8


def open_session(
    transport: type[Transport],
    address: str | None,
    token: str | None,
    tls: bool,
    pem_files: tuple[PemFile, PemFile, PemFile],
    private_network: bool,
    timeout: float | None,
    retries: int,
) -> Session:
    Deadline(timeout)
    whole_number("retries", retries)
    if not isinstance(private_network, bool):  # The text "false" must not turn a guard off.
        raise InvalidArgumentError(
            f"private_network is True or False, not {quote(str(private_network))}"
        )
    if address is None:
        if token is not None or tls or any(pem_files):
            raise InvalidArgumentError("a token or TLS needs an address, but there is none")
        variables = own_variables()
        server = PrivateServer(variables)
        services = PerProcess(
            functools.partial(_services, transport is AsyncioTransport, variables)
        )
        return Session(transport(Endpoint(server.address)), timeout, retries, server, services)
    if (
        not isinstance(address, str)
        or not address.strip()
        or address.lower().startswith(("http:", "https:", "grpc:"))
    ):
        raise InvalidArgumentError(
            f"an address is HOST:PORT or unix:PATH, but got {quote(str(address))}"
        )
    if token is not None and not TOKEN.fullmatch(token := token.strip()):
        raise InvalidArgumentError("a token is one or more printable ASCII characters, no spaces")
    ca, cert, key = map(read_pem, pem_files)
    if (cert is None) != (key is None):
        raise InvalidArgumentError("a TLS certificate and its key go together, but got only one")
    address, uses_tls = address.strip(), bool(tls or ca or cert)
    if token and not (uses_tls or private_network or is_local(address)):
        raise FailedPreconditionError(
            f"the token would travel to {quote(address, 200)} in the clear; use TLS (tls=True or "
            "--tls), or say that nobody else can read this network (private_network=True or "
            "--private-network)"
        )
    endpoint = Endpoint(address, token, Tls(ca, key, cert) if uses_tls else None)
    return Session(transport(endpoint), timeout, retries)


def _services(on_a_loop: bool, variables: dict[str, str]) -> Any:
    from shapewire_server.in_process import Services  # The plain install cannot import it.

    return Services(on_a_loop, variables)
