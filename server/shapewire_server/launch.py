"""The entry point that starts a server."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from shapewire_server.installation import explaining_imports
from shapewire_server.settings import Settings, parse_settings


def serve(arguments: Sequence[str]) -> None:
    """The `serve` command."""
    launch(parse_settings(arguments), lambda address: print(f"listening on {address}", flush=True))


def launch(settings: Settings, on_ready: Callable[[str], None]) -> None:
    load_server()(settings, on_ready)


def load_server() -> Callable[[Settings, Callable[[str], None]], None]:
    """Imports the server, or says what the installation lacks. The Makefile checks a build so."""
    with explaining_imports():
        from shapewire_server.server import run
    return run
