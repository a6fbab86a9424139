"""What each target in `native/` starts from, after the bytes that choose its settings."""

import struct

from stress.targets import TARGETS
from testkit.array_records import simple_data
from testkit.support import field
from testkit.tfrecords import example, sequence_example

_NUMBERS = b"-0.333333343 1e-45 0x1.8p+1 -Infinity nan(0x1) 65520 true 18446744073709551615".split()
_MEMBER = b"\x1f\x04\x06\x00abcd"  # As native/stand_ins.h reads them.


def _seeds_of(name):
    return TARGETS[name][1]


def _lines():
    indexes = "({})", "(1, {})", "(0, 1, {})"
    return [
        "".join(f"{index.format(at % 2)}: {value}\n" for at in range(12)).encode()
        for index in indexes
        for value in ("1", "-0.333333343", "(1, 2.5)")
    ]


def _nested_values():
    return [b"1", b"{1, 0}", b"{{1, nan(0x1)}, /* a */ {2.5 3,}} // b", b"{(1, 2), (3, 4)}"]


def _text_protos():
    """With the spellings that protobuf's own writer never uses."""
    return [
        *_seeds_of("text_proto")()[::10],
        rb"""string_val: ['\u00e9\U0001f600' "\x41\101\n"]; int_val: [0x1f, -017] # a""",
        b"tensor_shape <[a.b/c] {d: [1, {}]} dim [{size: 1}], bool_val: t float_val: 1e3f>",
    ]


def _framed():
    """With the checksums of native/stand_ins.h."""

    def checked(data):
        return data + data[-1:].ljust(4, b"\0")

    def framed(record):
        return checked(struct.pack("<Q", len(record))) + checked(record)

    return [b"".join(map(framed, [b"a", b"b", b"", b"cd"])), framed(bytes(3500)) + framed(b"e")]


def _chunks():
    """With hashes of zero, as native/riegeli_targets.h has them."""

    def chunk(kind, data, count=0, size=0):
        return struct.pack("<QQQQQ", 0, len(data), 0, count << 8 | ord(kind), size) + data

    return [
        chunk("r", simple_data(records, compression), len(records), sum(map(len, records))) + rest
        for records in ([b"hello"], [field(1, 64) + field(3, 1), b"a" * 300, b""])
        for compression in (None, "zstd")
        for rest in (b"", chunk("p", bytes(9)))
    ]


def _examples():
    shapes = b"", field(2, field(1, 2)), field(2, field(1, 2)) * 2
    tensors = [
        field(1, 1) + field(2, shape) + field(4, bytes(4 << rank))
        for rank, shape in enumerate(shapes)
    ]
    lists = [[1, 2], [1.5, 2.5], [b"abcd", b"efgh"], [_MEMBER], *([tensor] for tensor in tensors)]
    return [
        *_seeds_of("example")(),
        *(example(a=values) for values in lists),
        *(sequence_example({}, steps=[values] * 2) for values in lists),
    ]


NATIVE_SEEDS = {
    "native_floats": lambda: _NUMBERS,
    "native_integers": lambda: _NUMBERS,
    "native_casts": lambda: [struct.pack("<q", 1), struct.pack("<2f", 1.5, 0)],
    "native_text_lines": _lines,
    "native_hlo_tokens": _seeds_of("hlo_text"),
    "native_nested_values": _nested_values,
    "native_text_proto": _text_protos,
    "native_varints": _seeds_of("example"),
    "native_string_lengths": _seeds_of("string_list"),
    "native_tensor_proto": _seeds_of("tensor_proto"),
    "native_inflation": lambda: [_MEMBER * 2],
    "native_checksums": lambda: _NUMBERS,
    "native_shuffles": lambda: _NUMBERS,
    "native_tfrecord": _framed,
    "native_highway_hash": _lines,
    "native_riegeli": _chunks,
    "native_example": _examples,
    "native_example_encoder": lambda: [struct.pack("<200q", *range(0, 200 << 20, 1 << 20))],
    "native_example_survey": _examples,
    "native_steps": _seeds_of("episode"),
    "native_png": _seeds_of("png"),
    "native_jpeg": _seeds_of("jpeg"),
    "native_resizing": lambda: _NUMBERS,
}
