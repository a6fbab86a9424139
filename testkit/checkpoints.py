"""Checkpoints written from the format's description. `tests/interop` has TensorFlow read them."""

import struct
from pathlib import Path

import numpy as np

from testkit.support import field, varint
from testkit.tfrecords import checksum

DTYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "object": 7, "bool": 10}


def block(entries):
    """No key shares bytes with the one before, so each is a restart."""
    data, restarts = b"", []
    for key, value in entries:
        restarts.append(len(data))
        data += b"\0" + varint(len(key)) + varint(len(value)) + key + value
    return data + struct.pack(f"<{len(restarts or [0]) + 1}I", *restarts or [0], len(restarts) or 1)


def table_of_blocks(blocks, compress=None):
    """`blocks` are pairs of a last key and a block."""
    data = bytearray()

    def add(content):
        stored = compress(content) + b"\1" if compress else content + b"\0"
        handle = varint(len(data)) + varint(len(stored) - 1)
        data.extend(stored + checksum(stored))
        return handle

    listing = block([(last_key, add(content)) for last_key, content in blocks])
    handles = add(block([])) + add(listing)
    return bytes(data + handles.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57))


def table(entries, compress=None):
    items = sorted(entries.items())
    runs = (items[at : at + 500] for at in range(0, len(items), 500))
    return table_of_blocks([(run[-1][0], block(run)) for run in runs], compress)


def described(array):
    sizes = b"".join(field(2, field(1, size)) for size in array.shape)
    return field(1, DTYPES[array.dtype.name]) + field(2, sizes)


def stored_with_checksum(array):
    if array.dtype != object:
        return array.tobytes(), checksum(array.tobytes())
    lengths = [len(string) for string in array.flat]
    fixed = struct.pack(f"<{len(lengths)}I", *lengths)
    rest = checksum(fixed) + b"".join(array.flat)
    return b"".join(map(varint, lengths)) + rest, checksum(fixed + rest)


def slice_key(name, extents):
    """For a name with no special bytes, and numbers from -64 to 63."""
    numbers = (0x80 + number for extent in extents for number in extent)
    return b"\0" + name + b"\0\1\1" + bytes([len(extents), *numbers])


def contents(arrays, shards=1, slices=None):
    """The index's entries, and each shard. `slices` has (start, length) in each dimension."""
    data = [bytearray() for _ in range(shards)]
    entries = {b"": field(1, shards) + field(3, field(1, 1))}

    def add(key, array):
        shard = len(entries) % shards
        stored, crc = stored_with_checksum(array)
        place = field(3, shard) + field(4, len(data[shard])) + field(5, len(stored))
        entries[key] = described(array) + place + b"\x35" + crc
        data[shard] += stored

    for name, array in arrays.items():
        key, array = name.encode(), np.asarray(array)
        if name not in (slices or {}):
            add(key, array)
            continue
        entries[key] = described(array)
        for extents in slices[name]:
            add(slice_key(key, extents), array[tuple(slice(at, at + n) for at, n in extents)])
            entries[key] += field(
                7, b"".join(field(1, field(1, at) + field(2, n)) for at, n in extents)
            )
    return entries, data


def write_checkpoint(prefix, arrays, shards=1, slices=None, compress=None):
    entries, data = contents(arrays, shards, slices)
    Path(f"{prefix}.index").write_bytes(table(entries, compress))
    for shard, stored in enumerate(data):
        Path(f"{prefix}.data-{shard:05}-of-{shards:05}").write_bytes(stored)
    return prefix


def object_graph(names):
    """The tensor that gives each key's variable its name."""
    attributes = (
        field(1, b"VARIABLE_VALUE") + field(2, name.encode()) + field(3, key.encode())
        for key, name in names.items()
    )
    return np.array(b"".join(field(1, field(2, attribute)) for attribute in attributes), object)


def v1_contents(arrays):
    """The entries of a V1 checkpoint of f32 arrays, each saved as one slice."""
    entries, listed = {}, b""
    for name, array in arrays.items():
        key, whole = name.encode(), field(1, b"") * array.ndim
        sizes = b"".join(field(2, field(1, size)) for size in array.shape)
        listed += field(1, field(1, key) + field(2, sizes) + field(3, 1) + field(4, whole))
        saved = field(1, key) + field(2, whole) + field(3, field(5, array.tobytes()))
        entries[slice_key(key, [(0, -1)] * array.ndim)] = field(2, saved)
    return {b"": field(1, listed)} | entries
