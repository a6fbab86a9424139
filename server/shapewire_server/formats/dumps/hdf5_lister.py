"""A program that lists an HDF5 file's objects with h5py. `hdf5.py` runs it, and says why.

It has no path to open, and reads no dataset's values. Each line of its output is a JSON array:

    ["read", offset, size]    The parent answers with those bytes, on standard input.
    ["object", {...}]         The fields of an `Hdf5Object`. A group comes before its members.
    ["missing", message]      h5py is not installed.
    ["error", path, message]  The file is damaged.
    ["end"]

It imports nothing of shapewire's, so that it starts quickly.
"""

from __future__ import annotations

import functools
import io
import json
import re
import resource
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_BLOCK_BYTES = 64 << 10
_BLOCKS_KEPT = 64
_MEMORY_BYTES = 512 << 20
# HDF5 loops for ever on some damage. Each object earns more CPU time, up to the most.
_MOST_SECONDS, _SECONDS_PER_OBJECT = 3.0, 0.01
_WANTED_ATTRIBUTE = re.compile(r"name|dtype|(?:layer|weight)_names[0-9]*")


def main(size: int) -> None:
    try:
        import h5py
    except ImportError as error:
        _say("missing", str(error))
        return
    _limit_resources()
    place = [""]
    try:
        for described in _objects(h5py, h5py.File(_ParentsFile(size), "r")["/"], place):
            _say("object", described)
            seconds = signal.getitimer(signal.ITIMER_PROF)[0] + _SECONDS_PER_OBJECT
            signal.setitimer(signal.ITIMER_PROF, min(seconds, _MOST_SECONDS))
    except Exception as error:  # h5py has no one error for a damaged file.
        _say("error", place[0], str(error)[:300] or type(error).__name__)
    else:
        _say("end")


def _say(*message: object) -> None:
    print(json.dumps(message))


def _limit_resources() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # It ends the process.
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    if sys.platform == "linux" and resource.getrlimit(resource.RLIMIT_AS)[1] < 0:
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _MEMORY_BYTES,) * 2)


def _objects(h5py: Any, root: Any, place: list[str]) -> Iterator[dict[str, Any]]:
    """Describes every object that hard links reach. `place` holds the path that is being read."""
    yield {"path": "", "is_group": True, "attributes": _attributes(root)}
    waiting, seen = [("", root)], {root.id}
    while waiting:
        prefix, group = waiting.pop()
        place[0] = prefix.removesuffix("/")
        names: list[bytes] = []
        group.id.links.iterate(names.append)  # Iterating over the group takes quadratic time.
        for name in names:
            path = place[0] = prefix + name.decode(errors="backslashreplace")
            if b"/" in name:  # HDF5 would take it for a path, and follow the links in it.
                raise ValueError("a link's name has a slash")
            if (kind := group.id.links.get_info(name).type) != h5py.h5l.TYPE_HARD:
                link = "a soft link" if kind == h5py.h5l.TYPE_SOFT else "a link to another file"
                yield {"path": path, "obstacle": f"it is {link}, which is never followed"}
            elif isinstance(member := group[name], h5py.Dataset):
                yield {"path": path, "attributes": _attributes(member), **_storage(h5py, member)}
            elif member.id in seen:
                yield {"path": path, "obstacle": "it is a second link to a group"}
            elif isinstance(member, h5py.Group):
                seen.add(member.id)
                waiting.append((f"{path}/", member))
                yield {"path": path, "is_group": True, "attributes": _attributes(member)}


def _attributes(member: Any) -> dict[str, list[str]]:
    import numpy as np

    def text(value: object) -> str:
        data = value if isinstance(value, bytes) else str(value).encode(errors="surrogateescape")
        return data.decode(errors="backslashreplace")

    names = (name for name in member.attrs if _WANTED_ATTRIBUTE.fullmatch(text(name)))
    return {name: list(map(text, np.ravel(member.attrs[name]).tolist())) for name in names}


def _storage(h5py: Any, dataset: Any) -> dict[str, Any]:
    """Says where a dataset's bytes are, or why they are not one plain range of the file."""
    properties = dataset.id.get_create_plist()
    # Even the shape of a virtual dataset may open other files, so these come first.
    if properties.get_layout() == h5py.h5d.VIRTUAL or properties.get_external_count():
        return {"obstacle": "its values are in other files or datasets, which are never opened"}
    if properties.get_layout() != h5py.h5d.CONTIGUOUS:
        return {
            "obstacle": "it is chunked, compressed or compact, as Keras never stores a weight; "
            "undo that with h5repack -f NONE -l CONTI"
        }
    dtype, stored_type = dataset.dtype, dataset.id.get_type()
    is_opaque = stored_type.get_class() == h5py.h5t.OPAQUE
    # HDF5 can describe numbers with any layout of bits, which h5py would convert.
    is_plain = dtype.kind in "biufc" and stored_type == h5py.h5t.py_create(dtype, logical=True)
    if dataset.shape is None or not (is_opaque or (is_plain and dtype.isnative)):
        return {"obstacle": f"it is not an array of plain little-endian numbers, but {dtype.str}"}
    offset = dataset.id.get_offset()
    if offset is None and dataset.size:
        return {"obstacle": "its values were never written"}
    return {
        "dtype": f"opaque{stored_type.get_size()}" if is_opaque else dtype.name,
        "shape": dataset.shape,
        "offset": offset or 0,
        "size": dataset.id.get_storage_size(),
    }


class _ParentsFile(io.RawIOBase):
    """The file, as the parent process gives it, a block at a time."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0
        self._block = functools.lru_cache(_BLOCKS_KEPT)(self._ask)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = origin + offset
        return self._position

    def readinto(self, target: Any, /) -> int:
        view, filled = memoryview(target).cast("B"), 0
        while filled < len(view) and 0 <= self._position < self._size:
            skipped = self._position % _BLOCK_BYTES
            part = self._block(self._position - skipped)[skipped : skipped + len(view) - filled]
            view[filled : filled + len(part)] = part
            filled, self._position = filled + len(part), self._position + len(part)
        return filled

    def _ask(self, offset: int) -> bytes:
        size = min(_BLOCK_BYTES, self._size - offset)
        _say("read", offset, size)
        sys.stdout.flush()
        if len(block := sys.stdin.buffer.read(size)) < size:
            raise EOFError("the parent has gone")
        return block


if __name__ == "__main__":
    main(int(sys.argv[1]))
