"""The native pass against the protobuf library, on every valid way to spell an Example."""

import struct

import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from testkit.support import field, varint
from testkit.tfrecords import tfrecord

# The map is spelled as what it is on the wire. Of a true map, the library sets aside a whole entry
# that has an unknown field, where C++ skips only that field.
SCHEMA = """
    name: "example.proto" syntax: "proto3"
    message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
    message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
    message_type { name: "Int64s" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
    message_type {
      name: "Feature" oneof_decl { name: "kind" }
      field { name: "string" number: 1 type_name: "Bytes" oneof_index: 0 }
      field { name: "f32" number: 2 type_name: "Floats" oneof_index: 0 }
      field { name: "s64" number: 3 type_name: "Int64s" oneof_index: 0 }
    }
    message_type {
      name: "Entry" field { name: "key" number: 1 type: TYPE_STRING }
      field { name: "value" number: 2 type_name: "Feature" }
    }
    message_type {
      name: "Features" field { name: "feature" number: 1 label: 3 type_name: "Entry" }
    }
    message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
Example = message_factory.GetMessages(
    [text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())]
)["Example"]
NAMES = ["a", "b", "a long name/" * 12]


def padded(value):
    """A varint with a needless last byte."""
    short = varint(value)
    return short if len(short) > 4 else short[:-1] + bytes([short[-1] | 128, 0])


def delimited(number, payloads):
    def spell(payload, tag, length):
        return tag(number << 3 | 2) + length(len(payload)) + payload

    spellings = st.sampled_from([varint, varint, varint, padded])
    return st.builds(spell, payloads, spellings, spellings)


def message(*fields, most=3):
    """Any of the fields, any number of times, in any order, among unknown ones."""
    group = varint(6 << 3 | 3) + field(1, b"\xff") + varint(6 << 3 | 4)
    unknown = st.sampled_from([field(9, 1), field(8, b"\n"), b"\x29" + bytes(8), group])
    known = st.one_of(*fields)
    return st.lists(st.one_of(known, known, known, unknown), max_size=most).map(b"".join)


@st.composite
def packed_integers(draw):
    """Long enough for the loops that take 64 bytes at once, in each mix of widths."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    widest, count = draw(st.sampled_from([7, 14, 28, 35, 56, 64])), draw(st.integers(0, 200))
    values = [
        int.from_bytes(random.bytes(8)) >> 64 - int(random.integers(1, widest + 1))
        for _ in range(count)
    ]
    return b"".join(map(draw(st.sampled_from([varint, padded])), values))


FLOAT = st.floats(width=32, allow_nan=False).map(struct.Struct("<f").pack)
FEATURE = message(
    delimited(1, message(delimited(1, st.binary(max_size=200)))),
    delimited(2, message(delimited(1, st.lists(FLOAT).map(b"".join)), FLOAT.map(b"\x0d".__add__))),
    delimited(
        3,
        message(
            delimited(1, packed_integers()),
            st.integers(-(2**63), 2**63 - 1).map(lambda n: field(1, n)),
        ),
    ),
)
KEY = delimited(1, st.sampled_from(NAMES).map(str.encode))
ENTRY = st.tuples(KEY, delimited(2, FEATURE), message(KEY, delimited(2, FEATURE), most=1))
FEATURES = delimited(1, message(delimited(1, ENTRY.flatmap(st.permutations).map(b"".join)), most=5))
RECORD = st.tuples(FEATURES, message(FEATURES, most=2)).flatmap(st.permutations).map(b"".join)


@settings(max_examples=300)
@given(RECORD)
def test_every_valid_encoding_reads_as_in_the_protobuf_library(local, record):
    found = {entry.key: entry.value for entry in Example.FromString(record).features.feature}
    ragged, fixed, wanted = {}, {}, {}
    for name in NAMES:
        kind = found[name].WhichOneof("kind") if name in found else None
        wanted[name] = list(getattr(found[name], kind).value) if kind else []
        ragged[name] = sw.Feature(f"{kind or 's64'}[?]", default=None if name in found else [])
        if kind:
            fixed[name] = sw.Feature(f"{kind}[{len(wanted[name])}]")
    data = tfrecord([record] * 2)
    (batch,) = local.read_examples(data, ragged)
    assert {name: column.rows()[1].tolist() for name, column in batch.items()} == wanted
    for batch in local.read_examples(data, fixed) if fixed else ():
        assert all(column.tolist() == [wanted[name]] * 2 for name, column in batch.items())
