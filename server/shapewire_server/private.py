"""The private server's process. It tells its parent one line: "ready", or what is wrong."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import threading
import time
from dataclasses import replace

from shapewire._errors import Error
from shapewire_server.launch import launch
from shapewire_server.settings import parse_settings

# Limits carry over from the environment. Addresses and credentials are for shared servers.
_INHERITED = ("WORKERS", "DATA_ROOT", "MEMORY_BYTES", "MAX_TENSOR_BYTES", "QUEUE_BYTES")
_WATCH_SECONDS = 0.2
_NEVER = "1e8"  # The owner may sit in a debugger, or feed a slow pipe, for as long as it likes.


def main(folder: str, parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    names = [f"SHAPEWIRE_{name}" for name in _INHERITED]
    environment = {name: os.environ[name] for name in names if name in os.environ}
    try:
        flags = [
            "--listen",
            f"unix:{folder}/socket",
            "--stall-seconds",
            _NEVER,
            "--grace-seconds",
            "1",
        ]
        settings = replace(parse_settings(flags, environment), is_private=True)
        launch(settings, lambda address: print("ready", flush=True))
    except Error as error:
        print(error, flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _end_with(parent: int) -> None:
    # Not a pipe's end: the parent's forked children would inherit it and keep it open.
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
