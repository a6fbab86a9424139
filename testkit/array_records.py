"""Writes ArrayRecord files from the format's definition, and parts of them that are wrong."""

import struct

import cramjam

from shapewire_server.native._loops import highway_hash  # Its own tests have the known values.
from testkit.support import field, varint

BLOCK = 1 << 16
_COMPRESSORS = {
    "zstd": cramjam.zstd.compress,
    "snappy": cramjam.snappy.compress_raw,
    "brotli": lambda data: cramjam.brotli.compress(data, level=1),
}


def simple_data(records, compression):
    def buffer(plain):
        if not compression:
            return plain
        return varint(len(plain)) + bytes(_COMPRESSORS[compression](plain))

    sizes = buffer(b"".join(varint(len(record)) for record in records))
    kind = compression[0].encode() if compression else b"\0"
    return kind + varint(len(sizes)) + sizes + buffer(b"".join(records))


def wide_brotli(size, blocks):
    """Returns a Brotli stream with a window of 1 GiB, of blocks of over 1 MiB of the letter a."""
    start, end = [(0x11, 8), (30, 6)], [(3, 2)]  # Each field is a value and its bits.
    header = [(0, 1), (2, 2), (size - 1, 24), (0, 14)]
    codes_of_one_symbol = [(1, 4), (ord("a"), 8), (1, 4), (504, 10), (1, 4), (0, 8)]
    insertion = [(size - 22594, 24)]
    stream = filled = 0
    for value, bits in start + (header + codes_of_one_symbol + insertion) * blocks + end:
        stream, filled = stream | value << filled, filled + bits
    return stream.to_bytes(-(-filled // 8), "little")


def _hashed(data):
    return struct.pack("<Q", highway_hash(data)) + data


class RiegeliFile:
    def __init__(self):
        self.content = bytearray()
        self.add(b"s", b"")

    def add(self, kind, data, count=0, size=0):
        """Adds a chunk, and returns its offset."""
        header = struct.pack("<QQQQ", len(data), highway_hash(data), count << 8 | kind[0], size)
        rest, start, blocks = memoryview(_hashed(header) + data), len(self.content), []
        while rest or len(self.content) < start + count or len(self.content) % BLOCK == 24:
            if len(self.content) % BLOCK == 0:
                blocks.append(len(self.content))
                self.content += bytes(24)
            room = -len(self.content) % BLOCK
            filler = min(room, max(1, start + count - len(self.content)))
            self.content += rest[:room] or bytes(filler)
            rest = rest[room:]
        for at in blocks:
            distances = struct.pack("<QQ", at - start, len(self.content) - at)
            self.content[at : at + 24] = _hashed(distances)
        return start

    def add_records(self, records, compression):
        data = simple_data(records, compression)
        return self.add(b"r", data, len(records), sum(map(len, records)))

    def pad(self):
        if room := -len(self.content) % BLOCK:
            self.add(b"p", bytes(room - 40 if room >= 40 else room + BLOCK - 64))

    def close(self, entries, count, compression=None, version=1):
        described = field(1, field(1, version) + field(2, len(entries)) + field(3, count))
        footer = self.add_records([described, *entries], compression)
        self.pad()
        self.add_records([field(1, footer) + field(2, 0x71930E704FDAE05E)] * 3, None)
        self.pad()
        return bytes(self.content)


def array_record(records, group_size=1, compression="zstd"):
    file, entries = RiegeliFile(), []
    for first in range(0, len(records), group_size):
        group = records[first : first + group_size]
        offset = file.add_records(group, compression)
        entries.append(field(1, offset) + field(2, sum(map(len, group))) + field(3, len(group)))
    return file.close(entries, len(records), compression)
