"""Makes a blocking client."""

from __future__ import annotations

from shapewire import aio
from shapewire._blocking.client import Client
from shapewire._rpc.blocking_transport import BlockingTransport
from shapewire._rpc.connect import DEFAULT_RETRIES, open_session
from shapewire._rpc.coroutines import run
from shapewire._wire.credentials import PemFile


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    tls_ca: PemFile = None,
    tls_cert: PemFile = None,
    tls_key: PemFile = None,
    private_network: bool = False,
    timeout: float | None = None,
    retries: int = DEFAULT_RETRIES,
) -> Client:
    """Makes a client. The connection itself opens with the first call.

    Args:
        address: "HOST:PORT" or "unix:PATH". With None, the services run in this process, and
            queues on a private server that ends with the client.
        token: Sent with each call as a bearer token. Beyond loopback, it needs TLS.
        tls: Uses TLS, trusting the public authorities. Any of the next three implies it.
        tls_ca: A PEM file of the authorities to trust instead.
        tls_cert: A PEM file of this client's certificate, for mutual TLS.
        tls_key: A PEM file of that certificate's key.
        private_network: Says that nobody else can read the traffic, so a token needs no TLS.
        timeout: Seconds allowed to each call that is given no timeout, retries included.
            It does not apply to reads of records, or to `fill`.
        retries: How often a call is repeated while the server is unreachable or busy.

    Raises:
        FailedPreconditionError: The token would leave this machine in the clear.
    """
    pem_files = tls_ca, tls_cert, tls_key
    session = open_session(
        BlockingTransport, address, token, tls, pem_files, private_network, timeout, retries
    )
    run(session.ready())
    return Client(aio.Client(session))
