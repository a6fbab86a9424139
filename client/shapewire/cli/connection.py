"""The flags that say which server to use and where an input is."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from shapewire import Client, connect
from shapewire._blocking.for_commands import copy_source, watch_bytes
from shapewire._sources import ServerFile, SourceLike
from shapewire._wire.credentials import read_tokens
from shapewire._wire.flags import UsageError
from shapewire._wire.urls import without_secrets
from shapewire.cli.progress import Progress

_COMPRESSED_ENDINGS = {".gz": "GZIP", ".gzip": "GZIP", ".zst": "ZSTD", ".zstd": "ZSTD"}
_COMPRESSED_ENDINGS |= {".zlib": "ZLIB", ".zz": "ZLIB"}


def add_server_arguments(parser: argparse.ArgumentParser, *, files: bool = True) -> None:
    group = parser.add_argument_group("server")
    group.add_argument(
        "--server",
        metavar="ADDRESS",
        default=os.environ.get("SHAPEWIRE_SERVER", "").strip() or None,
        help="HOST:PORT or unix:PATH (or set SHAPEWIRE_SERVER; '' is no server)",
    )
    if files:
        group.add_argument(
            "--server-file", action="store_true", help="inputs are under the server's --data-root"
        )
    group.add_argument("--timeout", metavar="S", type=float, help="seconds allowed to each call")
    group.add_argument(
        "--token-file", metavar="FILE", help="send its first token (or set SHAPEWIRE_TOKEN)"
    )
    group.add_argument("--tls", action="store_true", help="use TLS; the next three imply it")
    group.add_argument("--tls-ca", metavar="FILE", help="the authorities to trust")
    group.add_argument("--tls-cert", metavar="FILE", help="this client's certificate")
    group.add_argument("--tls-key", metavar="FILE", help="that certificate's key")
    group.add_argument(
        "--private-network",
        action="store_true",
        help="nobody else can read the traffic, so a token needs no TLS",
    )


@contextmanager
def connected(
    options: argparse.Namespace, *, retries: int = 4, progress: Progress | None = None
) -> Iterator[Client]:
    """Gives a client, in-process with no --server, and shows progress while the block runs."""
    client = connect(
        options.server or None,
        token=_token(options),
        tls=options.tls,
        tls_ca=options.tls_ca,
        tls_cert=options.tls_cert,
        tls_key=options.tls_key,
        private_network=options.private_network,
        timeout=options.timeout,
        retries=retries,
    )
    with client, progress or Progress(sys.stderr) as shown:
        watch_bytes(client, shown.add)
        yield client


def _token(options: argparse.Namespace) -> str | None:
    if options.token_file:
        return read_tokens(options.token_file)[0].secret
    if options.server:
        return os.environ.get("SHAPEWIRE_TOKEN") or None
    return None


def source_named(name: str, options: argparse.Namespace) -> SourceLike:
    if options.server_file:
        if not options.server:
            raise UsageError("--server-file needs --server")
        return ServerFile(name)
    return sys.stdin.buffer if name == "-" else name


@contextmanager
def rereadable(source: SourceLike) -> Iterator[SourceLike]:
    """Gives the same source or, for a pipe, a temporary copy."""
    if not _is_stream(source):
        yield source
        return
    with tempfile.NamedTemporaryFile() as spool:
        copy_source(source, spool)
        spool.flush()
        yield spool.name


def _is_stream(source: SourceLike) -> bool:
    if isinstance(source, str):
        return os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
    return not isinstance(source, ServerFile)


def compression_by_ending(name: str) -> str | None:
    return _COMPRESSED_ENDINGS.get(PurePath(without_secrets(name)).suffix.lower())
