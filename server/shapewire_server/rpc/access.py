"""Who may call: TLS, mutual TLS, bearer tokens, and the rules for listening beyond loopback."""

from __future__ import annotations

import hashlib
import hmac
import socket
import ssl
from collections.abc import Iterable
from typing import Any

import grpc

from shapewire._errors import FailedPreconditionError, InvalidArgumentError, UnauthenticatedError
from shapewire._wire.addresses import is_local
from shapewire._wire.credentials import read_pem, read_tokens
from shapewire_server.settings import Settings


class Tokens:
    def __init__(self, settings: Settings) -> None:
        tokens = read_tokens(settings.token_file) if settings.token_file else []
        self._digests = [_digest(token) for token in tokens]

    def check(self, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        if not self._digests:
            return
        metadata: Iterable[Any] = context.invocation_metadata() or ()
        header = next((value for key, value in metadata if key == "authorization"), "")
        scheme, _, token = header.partition(" ")
        # Digests have one length, and every one is compared, so timing tells nothing.
        offered = _digest(token.strip())
        matches = sum(hmac.compare_digest(offered, digest) for digest in self._digests)
        if scheme.lower() != "bearer":
            raise UnauthenticatedError("this server wants a bearer token, but none was sent")
        if not matches:
            raise UnauthenticatedError("the bearer token is not one of this server's")


def listen(server: grpc.aio.Server, settings: Settings) -> str:
    """Binds the server, and returns its address with the port that was bound."""
    address, credentials = settings.listen, _credentials(settings)
    is_guarded = settings.token_file or settings.tls_client_ca or settings.allow_unauthenticated
    if not is_guarded and not is_local(address):
        raise FailedPreconditionError(
            f"other machines could reach {address}; "
            "add --token-file or --tls-client-ca, or else --allow-unauthenticated"
        )
    if settings.token_file and not (credentials or settings.private_network or is_local(address)):
        raise FailedPreconditionError(
            f"tokens would reach {address} in the clear; add --tls-cert and --tls-key, "
            "or else --private-network if nobody else can read the traffic"
        )
    try:
        if _is_live_socket(address):  # gRPC would unlink it, and take over its clients.
            raise RuntimeError
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise FailedPreconditionError(
            f"cannot listen on {address}: it is in use, or is not an address of this machine"
        ) from None
    return address if address.startswith("unix:") else f"{address.rpartition(':')[0]}:{port}"


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise InvalidArgumentError("TLS needs both --tls-cert and --tls-key")
    pair, authorities = (read_pem(key) or b"", read_pem(cert) or b""), read_pem(client_ca)
    # gRPC would say only that it cannot bind.
    checker, flags = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "--tls-cert and --tls-key"
    try:
        checker.load_cert_chain(cert, key, password=lambda: b"")
        flags = "--tls-client-ca"
        if client_ca:
            checker.load_verify_locations(client_ca)
    except ssl.SSLError as error:
        reason = (error.reason or "damaged or encrypted PEM").lower().replace("_", " ")
        raise InvalidArgumentError(f"cannot use {flags}: {reason}") from None
    return grpc.ssl_server_credentials([pair], authorities, require_client_auth=bool(client_ca))


def _is_live_socket(address: str) -> bool:
    if not address.startswith("unix:"):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            return probe.connect_ex(address.removeprefix("unix:")) == 0
        except OSError:
            return False


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
