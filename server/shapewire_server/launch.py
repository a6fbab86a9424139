"""The entry point that starts a server."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from shapewire_server.installation import explaining_imports
from shapewire_server.settings import Settings, parse_settings


def serve(arguments: Sequence[str]) -> None:
    """The `serve` command."""
    settings = parse_settings(arguments)
    load_server()(settings, lambda address: print(f"listening on {address}", flush=True))


def load_server() -> Callable[[Settings, Callable[[str], None]], None]:
    """Imports the server, or says what the installation lacks. The Makefile checks a build so."""
    with explaining_imports():
        from shapewire_server.server import run
    return run
