"""Writes TFRecord files and Examples from the formats' definitions."""

import struct

import google_crc32c

from testkit.support import field, varint


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def tfrecord(records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


def feature(values):
    """An empty list is an int64_list."""
    if values and isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if values and isinstance(values[0], float):
        return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
    return field(3, field(1, b"".join(map(varint, values))))


def entry(name, value):
    return field(1, field(1, name.encode()) + field(2, value))


def example(**features):
    return field(1, b"".join(entry(name, feature(values)) for name, values in features.items()))


def flat(batches):
    return [record for batch in batches for record in batch.tolist()]


def sequence_example(context, **feature_lists):
    """A step of None has no list."""
    entries = (
        entry(name, b"".join(field(1, b"" if step is None else feature(step)) for step in steps))
        for name, steps in feature_lists.items()
    )
    return example(**context) + field(2, b"".join(entries))
