"""Who may call: TLS, mutual TLS, bearer tokens, and the rules for listening beyond loopback."""

from __future__ import annotations

import hashlib
import socket
import ssl
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor import MethodDescriptor

from shapewire._errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    PermissionDeniedError,
    UnauthenticatedError,
    quote,
)
from shapewire._wire.addresses import is_local
from shapewire._wire.credentials import read_pem, read_tokens
from shapewire_server.settings import Settings

# What a read-only token may call. Any other RPC refuses it, including one that is added later.
_READING_METHODS = {
    "Datasets": {"CountSteps", "DescribeDataset", "ReadEpoch", "TakeRecords"},
    "Decoder": {
        "DecodeArraysStream",
        "DecodeCompressed",
        "DecodeCompressedStream",
        "DecodeImages",
        "DecodeStringList",
        "DecodeStringListStream",
        "DecompressStream",
        "EncodeStringList",
        "EncodeStringListStream",
        "ParseExamples",
        "ParseTensorStream",
        "ReadLiteral",
        "ReadLiteralStream",
    },
    "Dumps": {"Fetch", "ListRuns", "Load"},
    # Dequeuing is how a queue is read. OpenQueue's handler refuses to create one.
    "Queues": {"Dequeue", "GetQueue", "ListQueues", "OpenQueue", "Settle"},
    "Records": {"DecodeImagesStream", "InspectRecords", "ParseExamples", "ReadRecords"},
}


class Caller(NamedTuple):
    token: str = ""  # Its name, and never the secret.
    is_read_only: bool = False

    def check(self, method: MethodDescriptor) -> None:
        """Raises PermissionDeniedError unless the caller may call the method."""
        if method.name not in _READING_METHODS.get(method.containing_service.name, ()):
            self.check_may_write(f"call {method.name}")

    def check_may_write(self, action: str) -> None:
        if self.is_read_only:
            raise PermissionDeniedError(f"this token is read-only, and so may not {action}")


class Tokens:
    def __init__(self, settings: Settings) -> None:
        self._file = settings.token_file
        self._callers: dict[bytes, Caller] = {}  # By their tokens' digests.
        self.read()

    def read(self) -> int:
        """Reads the file anew, and returns how many tokens it has. An error changes nothing."""
        callers: dict[bytes, Caller] = {}
        for secret, name, is_read_only in read_tokens(self._file) if self._file else ():
            first = callers.setdefault(_digest(secret), Caller(name, is_read_only))
            if first.is_read_only != is_read_only:
                raise InvalidArgumentError(
                    f"the tokens {quote(first.token)} and {quote(name)} are the same, "
                    "but only one is read-only; remove the other"
                )
        self._callers = callers
        return len(callers)

    def identify(self, metadata: Mapping[str, str]) -> Caller:
        """Returns the caller whose token is in a call's metadata."""
        if not self._callers:
            return Caller()
        scheme, _, token = metadata.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError("this server wants a bearer token, but none was sent")
        # Only digests are compared, so timing tells nothing of a token.
        caller = self._callers.get(_digest(token.strip()))
        if caller is None:
            raise UnauthenticatedError("the bearer token is not one of this server's")
        return caller


def metadata_of(context: grpc.aio.ServicerContext[Any, Any]) -> dict[str, str]:
    pairs: Iterable[Any] = context.invocation_metadata() or ()
    return dict(pairs)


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
