"""Fuzz targets for ArrayRecord files. Right hashes are put around each input."""

import struct
from pathlib import Path

import numpy as np

from shapewire._base.tasks import complete
from shapewire_server.formats.record_ranges import FilePosition, Origin, RecordRange
from shapewire_server.formats.spans import Spans
from shapewire_server.records.containers import CONTAINERS
from shapewire_server.records.containers.contract import IndexedFile
from shapewire_server.storage import PinnedFile
from shapewire_server.storage.local import OwnFiles
from stress.fixtures import CAP, allowance, scratch_folder
from stress.record_targets import whole_record
from testkit.array_records import RiegeliFile, simple_data
from testkit.support import field
from testkit.tfrecords import flat

_CONTAINER = CONTAINERS["array_record"]


def _read_each_way(content):
    """A scan, a fetch by the index and a read of one record must agree."""
    (path := Path(scratch_folder(), "array-record")).write_bytes(content)
    opened = OwnFiles().open(str(path))
    pinned = PinnedFile(OwnFiles(), str(path), opened.version)
    steps = _CONTAINER.scanner(Origin(), None, FilePosition(), allowance(), True).read(pinned)
    found = [part for step in steps if step for part in step]
    ranges = [part for part in found if isinstance(part, RecordRange)]
    scanned = {
        number: whole_record(part[at : at + 1])
        for part in ranges
        for at, number in enumerate(part.numbers)
    }
    index = complete(_CONTAINER.index(pinned, allowance(), lambda size: None))
    if not len(wanted := np.arange(0, index.count, 2)):
        return
    fetcher = _CONTAINER.fetcher(pinned, IndexedFile(index, None), wanted, allowance())
    pieces = complete(fetcher.fetch(*index.extents(wanted), 0))
    sound = [Spans.of(*piece).gather() for piece in pieces if isinstance(piece.data, np.ndarray)]
    assert flat(sound) == [record for number, record in scanned.items() if number % 2 == 0]
    if first := _CONTAINER.one_record(index, opened.way_back(), 0, CAP):
        assert bytes(first[1]) == scanned[0]


def chunk(data):
    """A count, a size, a chunk's data, a blank line, and more of its entry in the footer."""
    content, _, entry = data[3:].partition(b"\n\n")
    count, size = data[0] if data else 0, int.from_bytes(data[1:3], "little")
    file = RiegeliFile()
    offset = file.add(b"r", content, count, size)
    _read_each_way(file.close([_entry(offset, size, count) + entry], count))


def _entry(offset, size, count):
    return field(1, offset) + field(2, size) + field(3, count)


def _chunks():
    return [
        struct.pack("<BH", len(records), sum(map(len, records))) + simple_data(records, compression)
        for records in ([b"hello"], [b"", b"abc" * 50, b"d"])
        for compression in (None, "zstd", "snappy", "brotli")
    ]


def _sound_chunks():
    """Returns a file with no footer yet, and its chunks' entries."""
    file, groups = RiegeliFile(), ([b"hello"], [b"", b"ab"], [b"c"])
    return file, [
        _entry(file.add_records(group, None), sum(map(len, group)), len(group)) for group in groups
    ]


def footer(data):
    """Between blank lines: more of the postscript, and then each of the footer's records."""
    file, _ = _sound_chunks()
    postscript, *records = data.split(b"\n\n")
    offset = file.add_records(records, None)
    file.pad()
    file.add_records([field(1, offset) + postscript], None)
    file.pad()
    _read_each_way(file.content)


def _footers():
    described = field(1, field(1, 1) + field(2, 3) + field(3, 4))
    return [b"\n\n".join([field(2, 0x71930E704FDAE05E), described, *_sound_chunks()[1]])]


ARRAY_RECORD_TARGETS = {"array_record": (chunk, _chunks), "array_record_footer": (footer, _footers)}
