"""Each parser as a function of bytes, seeded from the test data. Only `sw.Error` may come out."""

import base64
import itertools

import pyarrow

import shapewire as sw
from shapewire._base.tasks import complete
from shapewire._rpc.coroutines import run as run_blocking
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire._wire.frames import FrameReader
from shapewire._wire.globs import Entries, LocalTree
from shapewire._wire.shard_sets import check_shard_sets
from shapewire._wire.tensors import tensor_bytes
from shapewire._wire.urls import is_url, parse_url
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_elements import ElementDecoder
from shapewire_server.formats.compressed_stream import Inflater
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.formats.string_list import LengthsDecoder
from shapewire_server.formats.tensor_proto import read_tensor_proto
from shapewire_server.formats.text_literal import LineCutter, TextLiteral, read_header
from shapewire_server.settings import parse_settings
from stress.array_record_targets import ARRAY_RECORD_TARGETS
from stress.call_targets import CALL_TARGETS
from stress.fixtures import allowance, cases, pieces, vectors
from stress.image_targets import IMAGE_TARGETS
from stress.record_targets import RECORD_TARGETS
from stress.step_targets import STEP_TARGETS
from stress.tensor_files import TENSOR_FILE_TARGETS
from stress.tfds_targets import TFDS_TARGETS


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except sw.InternalError:  # A call gives this for any exception that is not ours.
        raise
    except sw.Error as error:
        if "cannot allocate" in str(error):  # A limit should have refused the input first.
            raise
        return error.code


def shape_text(data):
    shape = sw.Shape.parse(data.decode(errors="replace"))
    assert sw.Shape.parse(str(shape)) == sw.Shape.from_proto(shape.to_proto()) == shape


def url(data):
    text = data.decode(errors="replace")
    if is_url(text):
        parsed = parse_url(text)
        assert parse_url(parsed.with_secrets).shown.rstrip() == parsed.shown.rstrip()
        assert not parsed.is_web or "?" not in parsed.shown


class _OneFolder(LocalTree):
    """The folder "a" holds the files, and a link to itself."""

    def __init__(self, names):
        self._names = names

    def entries(self, folder):
        return Entries(self._names, ["a"], ["a"]) if folder else Entries((), ["a"])

    def real_path(self, folder):
        return folder[:1]


def file_names(data):
    """A glob, and on each further line the name of a file."""
    pattern, *names = data.decode(errors="replace").split("\n")
    names = {name for name in names if name and "/" not in name}
    found = _OneFolder(names).matches(pattern).files
    assert {path.rpartition("/")[2] for path in found} <= names
    check_shard_sets(found, pattern.rpartition("/")[2])


def text_literal(data):
    """Whole lines take the fast path, and short pieces cannot, so the two check each other."""

    def read(cut):
        header = read_header(data, is_whole=True)
        literal, cutter = TextLiteral(header, allowance()), LineCutter(header.newline)
        for block in itertools.chain(*map(cutter.feed, cut(data[header.size :])), cutter.finish()):
            literal.check(literal.parse(block))
        complete(literal.finish(allow_missing=True))
        return literal.memory.tobytes()

    assert outcome(read, pieces) == outcome(read, lambda body: [body])


def string_list(data):
    decoder = LengthsDecoder(data[0] if data else 0, None, allowance())
    rest = b"".join(piece if decoder.is_done else decoder.feed(piece) for piece in pieces(data[1:]))
    decoder.check_rest(len(rest))
    sw.StringTensor(rest, decoder.offsets)


def compressed(data):
    """libdeflate and the stream decoder must agree."""

    def as_element():
        decoder = ElementDecoder(stream_pb2.COMPRESSION_AUTO, allowance())
        try:
            return complete(decoder.decode_all(Spans.single(data))).data.tobytes()
        except ItemError as failure:
            return failure.error.code

    def as_stream():
        cap, result = allowance(), b""
        inflater = Inflater(stream_pb2.COMPRESSION_AUTO, cap, salvage=True)
        for piece in itertools.chain(*map(inflater.feed, pieces(data)), inflater.finish()):
            cap.produce(len(piece), "the output")
            result += piece
        return result

    first, second = outcome(as_element), outcome(as_stream)
    # Near the cap, one may meet it before the damage that the other meets first.
    assert first == second or not (isinstance(first, bytes) or isinstance(second, bytes))


def tensor_proto(data):
    tensor_bytes(read_tensor_proto(data, allowance()))


def literal_proto(data):
    literal = sw.Literal.from_proto(data)
    assert (
        sw.Literal.from_proto(literal.to_proto_bytes()).to_proto_bytes() == literal.to_proto_bytes()
    )


def frames(data):
    remaining = data.split(b"\n\n")

    async def receive():
        return remaining.pop(0) if remaining else None

    async def read():
        reader = FrameReader(receive)
        while await reader.next_header(stream_pb2.Source):
            async for _ in reader.chunks():
                pass

    run_blocking(read())


def flags(data):
    """One flag of each kind, but for those that name files or URLs."""
    flag, _, value = data.decode(errors="replace").partition("=")
    if flag in ("memory-bytes", "workers", "stall-seconds", "listen"):
        parse_settings([f"--{flag}={value}"], {})


def _string_lists():
    lists = [(case["count"], base64.b64decode(case["encoded"])) for case in cases("string_lists")]
    return [bytes([count]) + encoded for count, encoded in lists if 0 <= count < 256]


def _compressed():
    frame = pyarrow.compress(b"abc" * 100, "zstd", asbytes=True)
    return [*vectors("decode_compressed", "inputs"), frame, frame * 2]


def _typed_texts():
    lines = "".join(f"({at}): 1\n" for at in range(20))
    return [
        f"{name}[20]\n{lines}".replace(": 1", ": (1, 2)" if name[0] == "c" else ": 1").encode()
        for name in ELEMENT_TYPES
    ]


# The name, the function, and what gives its seeds.
TARGETS = {
    "shape_text": (shape_text, lambda: vectors("shapes", "text", str.encode)),
    "url": (url, lambda: [b"https://user:word@[::1]:80/a/%41?sig=b#c", b"s3://bucket/a/b-?*"]),
    "file_names": (
        file_names,
        lambda: [glob + b"\nt-0-of-2\nt-1-of-2\n.x" for glob in (b"**", b"?/t-[0-9]*", b"a/*")],
    ),
    "text_literal": (
        text_literal,
        lambda: vectors("text_literals", "text", str.encode) + _typed_texts(),
    ),
    "string_list": (string_list, _string_lists),
    "compressed": (compressed, _compressed),
    "tensor_proto": (tensor_proto, lambda: vectors("tensor_protos", "tensor_proto")),
    "literal_proto": (
        literal_proto,
        lambda: vectors("literals", "literal_proto") + vectors("literal_protos", "literal_proto"),
    ),
    "frames": (frames, lambda: [b"\x0a\x00\x12\x02ab\n\n\x12\x01c\x1a\x02\x08\x03"]),
    "flags": (
        flags,
        lambda: b"memory-bytes=1_024MiB workers=2 stall-seconds=2.5 listen=[::1]:80".split(),
    ),
    **RECORD_TARGETS,
    **ARRAY_RECORD_TARGETS,
    **TFDS_TARGETS,
    **IMAGE_TARGETS,
    **STEP_TARGETS,
    **TENSOR_FILE_TARGETS,
    **CALL_TARGETS,
}
