"""The private server's process. It tells whoever started it one line: "ready", or what is wrong."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress

from shapewire._errors import Error
from shapewire._wire.flags import own_variables
from shapewire_server.launch import load_server
from shapewire_server.settings import private_settings

_WATCH_SECONDS = 0.2
_NEVER = "1e8"  # The owner may sit in a debugger, or feed a slow pipe, for as long as it likes.


def main(address: str, folder: str, owner: int) -> None:
    """Serves for as long as the owner, the original client's process, keeps the folder."""
    threading.Thread(target=_end_with, args=(folder, owner), daemon=True).start()
    flags = ["--listen", address, "--stall-seconds", _NEVER, "--grace-seconds", "1"]
    try:
        load_server()(private_settings(own_variables(), flags), lambda address: _tell("ready"))
    except Error as error:
        _tell(error.message)


def _tell(line: str) -> None:
    with suppress(BrokenPipeError):  # A copy of the client may have ended since it started us.
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


def _end_with(folder: str, owner: int) -> None:
    # Not a pipe's end: the owner's forked children would inherit it and keep it open.
    is_child = os.getppid() == owner
    while os.path.isdir(folder) and (os.getppid() == owner if is_child else _exists(owner)):
        time.sleep(_WATCH_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    os.kill(os.getpid(), signal.SIGTERM)


def _exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
