"""Decoder's ParseExamples and DecodeImages, over bare gRPC."""

import struct
import zlib
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from shapewire.v1 import decoder_pb2 as pb
from shapewire.v1.decoder_pb2_grpc import DecoderStub
from testkit.images import chunk, picture, png
from testkit.support import MIB, measures_memory, rpc_error, serving
from testkit.tfrecords import example, sequence_example

RAW = {"encoding": "ENCODING_RAW"}
NUMBER = {"name": "n", "type": "s64"}


def parse(decoder, examples, *features):
    request = pb.DecoderParseExamplesRequest(examples=examples, features=features)
    return dict(decoder.ParseExamples(request).tensors)


def decode(decoder, images, **image):
    request = pb.DecodeImagesRequest(images=images, image=image or None)
    return dict(decoder.DecodeImages(request).tensors)


def tensor(type_name, dimensions, *levels, **fields):
    row_splits = [{"splits": splits} for splits in levels]
    return pb.Tensor(type=type_name, dimensions=dimensions, row_splits=row_splits, **fields)


def black_png(side):
    header = struct.pack(">2I5B", side, side, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes(side * (1 + side // 8)))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND")


@contextmanager
def decoder_with(*flags):
    with serving(*flags) as server, grpc.insecure_channel(server.address) as channel:
        yield server, DecoderStub(channel)


def test_each_feature_comes_by_name_with_its_type_its_dimensions_and_its_bytes(decoder):
    examples = [
        example(n=[1], box=[0.5, 1.0, 2.0, 4.0], ids=[7, 8], id=[b"a"], tags=[b"x", b""], on=[1]),
        example(n=[-2], box=[1.0, 1.0, 0.0, 8.0], ids=[], id=[b"\xff"], tags=[b"yz"], on=[0]),
    ]
    assert parse(
        decoder,
        examples,
        NUMBER,
        {"name": "box", "type": "f32", "dimensions": [2, 2]},
        {"name": "ids", "type": "u16", "dimensions": [-1]},
        {"name": "id", "type": "string"},
        {"name": "tags", "type": "string", "dimensions": [-1]},
        {"name": "on", "type": "pred"},
    ) == {
        "n": tensor("s64", [2], data=struct.pack("<2q", 1, -2)),
        "box": tensor("f32", [2, 2, 2], data=struct.pack("<8f", 0.5, 1, 2, 4, 1, 1, 0, 8)),
        "ids": tensor("u16", [2], [0, 2, 2], data=struct.pack("<2H", 7, 8)),
        "id": tensor("string", [2], strings=[b"a", b"\xff"]),
        "tags": tensor("string", [3], [0, 2, 3], strings=[b"x", b"", b"yz"]),
        "on": tensor("pred", [2], data=b"\1\0"),
    }


def test_defaults_stand_in_and_a_checked_feature_is_not_sent(decoder):
    seven = {"shape": {"element_type": "S64", "layout": {}}, "s64s": [7]}
    assert parse(
        decoder,
        [example(n=[1, 2], check=[0]), example(text=[b"t"], check=[0])],
        NUMBER | {"dimensions": [2], "default_array": seven},
        {"name": "text", "type": "string", "default_strings": {"lengths": [1], "data": b"?"}},
        {"name": "check", "type": "s64", "is_only_checked": True},
    ) == {
        "n": tensor("s64", [2, 2], data=struct.pack("<4q", 1, 2, 7, 7)),
        "text": tensor("string", [2], strings=[b"?", b"t"]),
    }


def test_nested_lists_have_splits_for_each_level(decoder):
    examples = [sequence_example({}, n=[[1, 2], [3]]), sequence_example({}, n=[[4]])]
    assert parse(decoder, examples, NUMBER | {"type": "u8", "dimensions": [-1, -1]}) == {
        "n": tensor(
            "u8", [4], [0, 2, 3], [0, 2, 3, 4], data=b"\1\2\3\4", record_dimensions=[-1] * 4
        )
    }


def test_a_batch_that_several_workers_read_is_joined_and_never_narrowed(decoder):
    lists = [[at % 100] * (at % 40) for at in range(9000)]
    words = [[b"%d" % at * 30] * (at % 3 + 1) for at in range(9000)]
    examples = [example(n=numbers, w=some) for numbers, some in zip(lists, words, strict=True)]
    ragged = {"dimensions": [-1]}
    got = parse(decoder, examples, NUMBER | ragged, {"name": "w", "type": "string"} | ragged)
    numbers = np.array([number for some in lists for number in some], "<i8")
    strings = [word for some in words for word in some]
    splits = [np.cumsum([0, *map(len, rows)]).tolist() for rows in (lists, words)]
    assert got == {
        "n": tensor("s64", [len(numbers)], splits[0], data=numbers.tobytes()),
        "w": tensor("string", [len(strings)], splits[1], strings=strings),
    }


def test_no_items_give_tensors_of_no_rows(decoder):
    strings = {"name": "s", "type": "string", "dimensions": [-1, 2]}
    assert parse(decoder, [], NUMBER | {"dimensions": [3]}, strings) == {
        "n": tensor("s64", [0, 3]),
        "s": tensor("string", [0, 2], [0]),
    }
    assert decode(decoder, []) == {"images": tensor("u8", [0, 3], [0], [0])}


def test_images_of_one_size_are_one_array_up_to_the_documented_count(decoder):
    pictures = np.stack([picture(224, 224, seed) for seed in range(3)] * 9) & 0xC0
    files = [png(pixels) for pixels in pictures[:3]] * 9
    wanted = tensor("u8", [27, 224, 224, 3], data=pictures.tobytes())
    assert decode(decoder, files, height=224, width=224) == {"images": wanted}
    feature = {"name": "photo", "type": "string", "image": {"height": 224, "width": 224}}
    assert parse(decoder, [example(photo=[file]) for file in files], feature) == {"photo": wanted}


def test_images_with_no_size_keep_their_own(decoder):
    tall, wide = picture(3, 1), picture(1, 2)
    data = tall.tobytes() + wide.tobytes()
    assert decode(decoder, [png(tall), png(wide)]) == {
        "images": tensor(
            "u8", [5, 3], [0, 3, 4], [0, 1, 2, 3, 5], data=data, record_dimensions=[3, 1, 1, 2]
        )
    }


@pytest.mark.parametrize(
    ("examples", "features", "words"),
    [
        ([], [], ["no features"]),
        ([], [NUMBER, NUMBER], ["listed twice"]),
        ([], [NUMBER | {"type": "int"}], ["feature 'n'", "'int'"]),
        ([], [NUMBER | {"image": {}}], ["only strings"]),
        ([example(n=[1]), b"\xff", b"\xff"], [NUMBER], ["item 1", "Example"]),
        ([example(n=[1]), example(m=[1])], [NUMBER], ["item 1", "feature 'n'"]),
        ([example(n=[1, 2])], [NUMBER], ["item 0", "feature 'n'"]),
        ([example(n=[300])], [NUMBER | {"type": "u8"}], ["item 0", "300"]),
    ],
)
def test_a_bad_example_or_feature_is_named(decoder, examples, features, words):
    with rpc_error(StatusCode.INVALID_ARGUMENT, *words):
        parse(decoder, examples, *features)


def test_a_bad_image_is_named(decoder):
    good = png(picture(8, 8))
    for bad in good[:-30], b"", b"text":
        with rpc_error(StatusCode.DATA_LOSS, "item 1"):
            decode(decoder, [good, bad])
    with rpc_error(StatusCode.INVALID_ARGUMENT, "need a seed"):
        decode(decoder, [good], flip=True)


@measures_memory
def test_a_reply_over_4_mib_is_refused_before_it_is_made_and_names_the_stream():
    zero = {"shape": {"element_type": "S64", "layout": {}}, "s64s": [0]}
    long_text = {"lengths": [MIB], "data": bytes(MIB)}
    swelling, large = zlib.compress(bytes(200 * MIB), 1), black_png(8192)
    zlib_bytes = {"name": "n", "type": "u8", "dimensions": [-1], "compression": 1} | RAW
    with decoder_with("--workers", 2) as (server, decoder):
        decode(decoder, [black_png(8)])
        before = server.peak_memory()
        for examples, feature in [
            ([b""], NUMBER | {"dimensions": [25 * MIB]}),
            ([b""], NUMBER | {"dimensions": [25 * MIB], "default_array": zero}),
            ([b""] * 200, NUMBER | {"dimensions": [MIB // 8], "default_array": zero}),
            ([b""] * 200, {"name": "n", "type": "string", "default_strings": long_text}),
            ([example(n=[swelling])], zlib_bytes),
            ([example(n=[swelling])], zlib_bytes | {"type": "u4"}),
            ([example(n=[large])], {"name": "n", "type": "string", "image": {}}),
        ]:
            with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "call Records/ParseExamples instead"):
                parse(decoder, examples, feature)
        for images, size in [
            ([large], {}),
            ([black_png(1024)] * 70, {}),
            ([b"never looked at"] * 28, {"height": 224, "width": 224}),
        ]:
            with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "call Records/DecodeImagesStream"):
                decode(decoder, images, **size)
        assert server.peak_memory() - before < 100 * MIB


def test_the_limit_is_on_the_whole_message(decoder):
    def read(size):
        feature = {"name": "n", "type": "u8", "dimensions": [size], "compression": 1} | RAW
        return parse(decoder, [example(n=[zlib.compress(bytes(size))])], feature)["n"]

    assert read(4 * MIB - 64).data == bytes(4 * MIB - 64)
    with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "call Records/ParseExamples instead"):
        read(4 * MIB)


def test_the_servers_own_limits_hold_and_its_memory_comes_back():
    with (
        decoder_with("--max-tensor-bytes", 100) as (_, decoder),
        rpc_error(StatusCode.RESOURCE_EXHAUSTED, "--max-tensor-bytes is 100"),
    ):
        parse(decoder, [example(n=[1])] * 13, NUMBER)
    with decoder_with("--memory-bytes", "8MiB") as (_, decoder):
        with rpc_error(StatusCode.RESOURCE_EXHAUSTED, "--memory-bytes"):
            decode(decoder, [black_png(1024)])
        for _ in range(20):
            assert decode(decoder, [black_png(512)])["images"].data == bytes(3 * 512 * 512)
