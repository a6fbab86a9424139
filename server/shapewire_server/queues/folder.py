"""Where queues are stored when no --queue-dir is given: in a folder for the listening address."""

from __future__ import annotations

import hashlib
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

STORE_FILE = "queues.sqlite"


def usual_folder(address: str) -> Path | None:
    """Returns the address's folder in the user's state folder, or None if the user has no home."""
    state = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state):  # The XDG specification says to ignore a relative path.
        state = os.path.expanduser("~/.local/state")
    return Path(state, "shapewire", "queues", _name_for(address)) if os.path.isabs(state) else None


def has_store(folder: Path | None) -> bool:
    """Whether the folder holds a store, or the journal that remains of one."""
    names = STORE_FILE, f"{STORE_FILE}-journal"
    return folder is not None and any(os.path.lexists(folder / name) for name in names)


def with_unused_port(address: str) -> str:
    """Replaces port 0 with a free port that has no store, so that a new server starts empty."""
    host, _, port = address.rpartition(":")
    if address.startswith("unix:") or int(port):
        return address
    with suppress(OSError), ExitStack() as probes:  # Listening will say what is wrong.
        family, *_, place = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        while True:
            probe = probes.enter_context(socket.socket(family))
            probe.bind(place)
            chosen = f"{host}:{probe.getsockname()[1]}"
            if not has_store(usual_folder(chosen)):
                return chosen
    return address


def _name_for(address: str) -> str:
    """Two spellings of one address get one name."""
    if address.startswith("unix:"):  # A path may be too long for a folder's name.
        path = os.path.realpath(address.removeprefix("unix:").removeprefix("//"))
        return f"unix-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"
    host, _, port = address.lower().rpartition(":")
    return f"{'127.0.0.1' if host == 'localhost' else host.strip('[]')}-{int(port)}"
