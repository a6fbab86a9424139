"""Ask a server whether it is serving; exit 0 only if it is."""

from __future__ import annotations

import argparse
import os
import re

from shapewire import Client
from shapewire._blocking.for_commands import is_serving
from shapewire._errors import Error, located
from shapewire.cli.connection import add_server_arguments, connected

_DEFAULT_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--service",
        choices=["Datasets", "Decoder", "Dumps", "Queues", "Records"],
        help="ask only about this (a proxy sends Queues and the rest to different servers)",
    )
    add_server_arguments(parser, files=False)
    # Beside a server, as in a container's health check, ask that server.
    listen = os.environ.get("SHAPEWIRE_LISTEN", "").strip() or "127.0.0.1:50051"
    own_address = re.sub(r"^(0\.0\.0\.0|\[::\]):", "localhost:", listen)
    parser.set_defaults(
        server=parser.get_default("server") or own_address, timeout=_DEFAULT_SECONDS
    )


def run(options: argparse.Namespace) -> int:
    with connected(options, retries=0) as client:
        if options.service:
            is_healthy = _is_serving(client, options.service)
        else:
            is_healthy = is_serving(client, "") and _is_serving(client, "Queues")
    print("SERVING" if is_healthy else "NOT_SERVING")
    return 0 if is_healthy else 1


def _is_serving(client: Client, service: str) -> bool:
    try:
        return is_serving(client, f"shapewire.v1.{service}")
    except Error as error:
        raise located(error, f"the service {service}") from None
