"""The server that holds the queues of a client with no address, and of that client's copies.

The first client to need the server starts it. Its socket is in a folder that only this user can
enter. The original client makes that folder before a fork or a pickle, and removes it on closing.
"""

from __future__ import annotations

import fcntl
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from typing import Any
from urllib.parse import quote as url_quote

from shapewire._errors import FailedPreconditionError, printable

_LONGEST_PARENT_FOLDER = 64  # A socket's whole path may have about 100 bytes.
_STOP_SECONDS = 5


class PrivateServer:
    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._folder = os.path.join(_temporary_folder(), f"shapewire-{secrets.token_hex(8)}")
        self._socket = os.path.join(self._folder, "socket")
        self.address = f"unix:{url_quote(os.fsencode(self._socket))}"
        self.is_ready = False
        self._owner = os.getpid()
        self._started: dict[int, subprocess.Popen[str]] = {}  # By the process that started it.
        self._remove: weakref.finalize[Any, Any] | None = weakref.finalize(
            self, _remove, self._folder, self._owner, self._started
        )
        _FOLDERLESS.add(self)

    def __getstate__(self) -> dict[str, Any]:
        with suppress(OSError):  # The copy fails later, and only if it needs a queue.
            self._make_folder()
        return vars(self) | {"_started": {}, "_remove": None}

    def start(self) -> None:
        """Starts the server unless a copy of the client has, and returns once it is running."""
        try:
            self._make_folder()
            folder = os.open(self._folder, os.O_RDONLY)
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError) and self not in _FOLDERLESS
            cause = "the client that this one is a copy of is closed" if is_gone else str(error)
            raise _failure(cause) from None
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if not self.is_ready and (
                os.getpid() in self._started or not os.path.exists(self._socket)
            ):
                self._launch()
            self.is_ready = True
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)  # Closing is not enough if we forked meanwhile.
            os.close(folder)

    def stop(self) -> None:
        """Stops the server and removes its folder. A copy of the client does neither."""
        _FOLDERLESS.discard(self)
        if self._remove:
            self._remove()

    def _make_folder(self) -> None:
        if self in _FOLDERLESS and os.getpid() == self._owner:
            with suppress(FileExistsError):  # Another thread made it.
                os.mkdir(self._folder, 0o700)
            _FOLDERLESS.discard(self)

    def _launch(self) -> None:
        if os.getpid() not in self._started:  # Otherwise Ctrl-C ended an earlier wait for it.
            # -P: a stray numpy.py in the caller's folder must not be imported.
            program = [sys.executable, "-P", "-m", "shapewire_server.private"]
            self._started[os.getpid()] = subprocess.Popen(
                [*program, self.address, self._folder, str(self._owner)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
                # OpenBLAS's idle threads slow the start.
                env=os.environ | self._variables | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C in a notebook interrupts the call, not the server.
            )
        output = self._started[os.getpid()].stdout
        assert output is not None
        line = output.readline().strip()
        if line != "ready":
            _end(self._started.pop(os.getpid()))
            raise _failure(line or "it exited without a word")
        output.close()


def _temporary_folder() -> str:
    with suppress(FileNotFoundError):  # With nowhere to write, all but the queues still work.
        if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_PARENT_FOLDER:
            return tempfile.gettempdir()
    return "/tmp"


def _failure(cause: str) -> FailedPreconditionError:
    return FailedPreconditionError(f"cannot start a private server: {printable(cause)}")


def _remove(folder: str, owner: int, started: dict[int, subprocess.Popen[str]]) -> None:
    if os.getpid() == owner:
        if owner in started:
            _end(started[owner])
        shutil.rmtree(folder, ignore_errors=True)  # A server that a copy started sees this.


def _end(process: subprocess.Popen[str]) -> None:
    with process:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _before_fork() -> None:
    for server in list(_FOLDERLESS):
        with suppress(OSError):
            server._make_folder()


_FOLDERLESS: weakref.WeakSet[PrivateServer] = weakref.WeakSet()
os.register_at_fork(before=_before_fork)
