"""Fuzz targets for records, their features and their cached index."""

import functools
import itertools
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import shapewire as sw
from shapewire._base.buffers import view_bytes
from shapewire._base.protobuf import parse_message
from shapewire._base.tasks import complete
from shapewire._features.feature import feature_message
from shapewire._wire.features import specs_of
from shapewire.v1 import records_pb2
from shapewire_server.formats.record_ranges import FilePosition, Origin, RecordRange
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.formats.tfrecord import RecordScanner, find_in_file
from shapewire_server.records.containers.contract import Index
from shapewire_server.records.examples.columns import ColumnReader
from shapewire_server.records.examples.readers import features_from
from shapewire_server.records.examples.survey import survey
from shapewire_server.records.items.index_cache import load_index, save_index
from shapewire_server.storage.local import LocalFile
from shapewire_server.storage.memory import MemoryFile
from stress.fixtures import CAP, allowance, pieces, samples, scratch_folder
from testkit.tfrecords import example as example_of
from testkit.tfrecords import tfrecord as framed

_FEATURES = [
    ("id", sw.Feature("s64[?]", default=[0])),
    ("id", sw.Feature("s64[100]")),
    ("id", sw.Feature("s16[?,2]")),
    ("id", sw.Feature("u64[2,?]")),
    ("weight", sw.Feature("f32[2]")),
    ("weight", sw.Feature("bf16[?]")),
    ("embedding", sw.Feature("f32[2,3]", "tensor_proto", default=1)),
    ("embedding", sw.Feature("f32[?,3]", "tensor_proto")),
    ("embedding", sw.Feature("f32[?,2,3]", "tensor_proto")),
    ("embedding", sw.Feature("f32[?,?]", "tensor_proto")),
    ("embedding", sw.Feature("string[?]", "tensor_proto")),
    ("depth", sw.Feature("u16[?,2]", "raw", "ZLIB")),
    ("depth", sw.Feature("u16[4,4]", "raw", "AUTO")),
    ("depth", sw.Feature("string[]", compression="AUTO")),
    ("depth", sw.Feature("string[?]", default=[b"?"])),
    ("audio", sw.Feature("f64[?,4]")),
    ("audio", sw.Feature("f32[3,4]", sequence=True)),
    ("rgb", sw.Feature("u8[?,16]", "raw")),
    ("tokens", sw.Feature("s8[?,?]")),
    ("seq3", sw.Feature("s32[?,?,?]", row_lengths=2)),
    ("two_none_zlib", sw.Feature("s16[?,?,2]", "raw_with_shape", "ZLIB")),
]
FEATURE_MESSAGES = list(itertools.starmap(feature_message, _FEATURES))


def _readers(message):
    specs = features_from([message], allowance())
    return ColumnReader(specs), ColumnReader(specs, all_deferred=True)


_RAW_READER = ColumnReader([])
_EXAMPLE_READERS = [(message.name.encode(), _readers(message)) for message in FEATURE_MESSAGES]


def tfrecord(data):
    """Blocks cut anywhere, one whole block, and hopping through a file must all agree."""

    def scanned(blocks, size):
        scanner = RecordScanner(Origin(), size, allowance(), skip_damaged=True)
        blocks = map(view_bytes, blocks)
        return [*itertools.chain(*map(scanner.feed, blocks)), *scanner.finish()]

    def contents(found):
        splits = [part for part in found if isinstance(part, RecordRange)]
        return [whole_record(split[at : at + 1]) for split in splits for at in range(len(split))]

    records = contents(scanned([data], None))
    assert contents(scanned(pieces(data), len(data))) == records
    with tempfile.TemporaryFile() as stored:
        stored.write(data)
        stored.flush()
        hopped = contents(
            [find_in_file(LocalFile("", os.dup(stored.fileno())), Origin(), FilePosition(), CAP)]
        )
    assert hopped == records[: len(hopped)]


def whole_record(split):
    with suppress(ItemError):
        return complete(_RAW_READER.read([split], allowance()))[1].tobytes()


def _split_of(records):
    scanner = RecordScanner(Origin(), None, allowance(), skip_damaged=False)
    (split,) = scanner.feed(view_bytes(records))
    return split


def _compare(readers, split):
    """What the native pass finishes must agree with what Python makes of the same pieces."""

    def read(reader):
        with suppress(ItemError, sw.ResourceExhaustedError):
            return [buffer.tobytes() for buffer in complete(reader.read([split], allowance()))]

    quick, thorough = map(read, readers)
    assert quick == thorough


def example(data):
    """By the features whose names it has, and by one other."""
    complete(survey(Spans.single(data)[np.zeros(2, np.int64)], allowance()))
    split = _split_of(framed([data] * 2))
    for place, (name, readers) in enumerate(_EXAMPLE_READERS):
        if name in data or place == len(data) % len(_EXAMPLE_READERS):
            _compare(readers, split)


@functools.cache
def _examples():
    names = "examples.tfrecord", "records/sequence.tfrecord", "tfds/zoo/*/*.tfrecord-*"
    split = _split_of(b"".join(samples(*names)))
    # Lists that are long enough for the wide loops, with varints of each width.
    lists = [[n * 37 % 101 << bits for n in range(100)] for bits in (0, 12, 30, 56)]
    return [
        *(whole_record(split[at : at + 1]) for at in range(len(split))),
        *(example_of(id=values) for values in lists),
    ]


def feature(data):
    """Whatever a client may ask for, of a record that has that name, or else of the last."""
    message = parse_message(records_pb2.Feature, data)
    having = (record for record in _examples() if message.name.encode() in record)
    _compare(_readers(message), _split_of(framed([next(having, _examples()[-1])])))


def feature_text(data):
    shape, _, encoding = data.decode(errors="replace").partition("\n")
    specs_of([feature_message("name", sw.Feature(shape, encoding or None))])


_INDEXED, _OFFSETS = MemoryFile(bytes(50)), np.array([0, 20, 50])


@functools.cache
def _saved_index():
    """Its path, and its content."""
    folder = Path(scratch_folder(), "one-index")
    save_index(folder, _INDEXED, Index(_OFFSETS, 0))
    (path,) = folder.iterdir()
    return path, path.read_bytes()


def cached_index(data):
    """One that is damaged must be passed over."""
    path, content = _saved_index()
    path.write_bytes(data)
    assert (load_index(path.parent, _INDEXED, allowance()) is not None) == (data == content)


RECORD_TARGETS = {
    "tfrecord": (tfrecord, lambda: samples("examples.tfrecord")),
    "example": (example, _examples),
    "feature": (feature, lambda: [message.SerializeToString() for message in FEATURE_MESSAGES]),
    "feature_text": (feature_text, lambda: [b"f32[?,4]", b"float64[7]\nraw", b"string[2]"]),
    "cached_index": (cached_index, lambda: [_saved_index()[1]]),
}
