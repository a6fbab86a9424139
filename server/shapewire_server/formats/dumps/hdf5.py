"""Lists an HDF5 file: its groups, and the range of bytes that holds each dataset.

h5py does that in a process of its own. HDF5 crashes or loops on some damaged files, and h5py has
one lock for a whole process, which a slow store would hold up and a fork could inherit. The values
are then read like any other format's, with no h5py.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from shapewire._base.buffers import allocate
from shapewire._base.extras import missing_extra
from shapewire._base.limits import KIB, MAX_HDF5_DEPTH, MAX_HDF5_OBJECTS, MIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, ResourceExhaustedError, printable, quote
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile
from shapewire_server.storage.objects.requests import submit

MAGIC = b"\x89HDF\r\n\x1a\n"

_LISTER = str(Path(__file__).with_name("hdf5_lister.py"))
_LISTER_VARIABLES = {
    "HDF5_PLUGIN_PRELOAD": "::",  # No plugin is ever loaded.
    "OPENBLAS_NUM_THREADS": "1",  # Idle threads slow the start.
}
_LISTER_BYTES = 32 * MIB
_LONGEST_LINE = 16 * MIB
_BYTES_IN_ONE_STEP = 64 * KIB
_OBJECT_BYTES, _BYTES_PER_CHARACTER = 512, 8


class Hdf5Object(NamedTuple):
    """A group, a dataset, or something with an `obstacle` to reading it."""

    path: str  # With no slash in front. The root's is empty.
    is_group: bool = False
    attributes: Mapping[str, list[str]] = MappingProxyType({})  # Only those that Keras uses.
    obstacle: str = ""
    dtype: str = ""  # NumPy's name or, for opaque elements of two bytes, "opaque2".
    shape: Sequence[int] = ()
    offset: int = 0
    size: int = 0


def list_objects(
    file: StoredFile, start: int, size: int, allowance: Allowance
) -> Task[list[Hdf5Object]]:
    """Lists the HDF5 file that is this range of `file`. A group comes before its members."""
    objects: list[Hdf5Object] = []
    answer = allocate(0)
    with _running_lister(size, allowance) as lister:
        while True:
            yield (lines := submit(functools.partial(_exchange, lister, answer.data)))
            answer = allocate(0)
            for line in lines.result():
                match json.loads(line) if line.endswith(b"\n") else None:
                    case ["read", offset, count]:
                        yield from file.read(start + offset, answer := allocate(count))
                    case ["object", fields]:
                        allowance.hold(_OBJECT_BYTES + _BYTES_PER_CHARACTER * len(line))
                        objects.append(Hdf5Object(**fields))
                        _check_limits(objects)
                    case ["end"]:
                        return objects
                    case ["missing", message]:
                        raise missing_extra("keras", ModuleNotFoundError(message))
                    case ["error", path, message]:
                        raise damage(f"at {quote(f'/{path}', 200)}", printable(message))
                    case _:
                        last = quote(f"/{objects[-1].path if objects else ''}", 200)
                        raise damage(f"after {last}", "h5py crashed, or passed its limits")


def damage(where: str, fault: str) -> DataLossError:
    return DataLossError(f"the HDF5 file is damaged {where}: {fault}; copy or save it again")


def _check_limits(objects: list[Hdf5Object]) -> None:
    if len(objects) > MAX_HDF5_OBJECTS:
        raise ResourceExhaustedError(f"the HDF5 file has more than {MAX_HDF5_OBJECTS} objects")
    if objects[-1].path.count("/") >= MAX_HDF5_DEPTH:
        raise ResourceExhaustedError(
            f"{quote(objects[-1].path, 200)} is nested more than {MAX_HDF5_DEPTH} deep"
        )


@contextmanager
def _running_lister(size: int, allowance: Allowance) -> Iterator[subprocess.Popen[bytes]]:
    allowance.hold(_LISTER_BYTES)
    owner = os.getpid()
    lister = subprocess.Popen(
        [sys.executable, "-P", _LISTER, str(size)],  # -P: this folder's modules must hide no other.
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _LISTER_VARIABLES,
        start_new_session=True,  # Ctrl-C ends the call, which then ends this.
    )
    try:
        yield lister
    finally:
        if os.getpid() == owner:  # A forked child drops its parent's tasks.
            with suppress(BrokenPipeError), lister:
                lister.kill()
            allowance.release(_LISTER_BYTES)


def _exchange(lister: subprocess.Popen[bytes], answer: memoryview) -> list[bytes]:
    """Sends the answer to a read, and waits for more lines. One with no newline is the last."""
    assert lister.stdin
    assert lister.stdout
    with suppress(BrokenPipeError):
        lister.stdin.write(answer)
        lister.stdin.flush()
    lines, total = [], 0
    while total < _BYTES_IN_ONE_STEP:
        lines.append(line := lister.stdout.readline(_LONGEST_LINE))
        total += len(line)
        if not line.startswith(b'["object"'):
            break
    return lines
