"""DecodeCompressed and string lists, beside TensorFlow in this process."""

import functools
import sysconfig
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import shapewire as sw
from benchmarks.harness import LOCAL, REMOTE, both_ways, client_of, race
from shapewire._base.protobuf import delimited, varint


def source_text(count, size):
    """Pieces of Python's standard library."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(file.read_bytes() for file in files)
    starts = (at * size % (len(text) - size) for at in range(count))
    return [text[start : start + size] for start in starts]


def relu(count, size):
    random = np.random.default_rng(0)
    distinct = [random.standard_normal(size // 4, np.float32).clip(0).tobytes() for _ in range(64)]
    return distinct * (count // 64)


def compressed(folder, scale, rounds):
    peers, limits = ["tf.io.decode_compressed"] * 2, ["libdeflate alone"] * 2
    with sw.connect() as local, client_of() as remote:
        for title, plain, targets in [
            ("ZLIB, 16 KiB of text each", source_text(1000 * scale, 16 << 10), (3, 1.5)),
            ("ZLIB, 1 MiB of ReLU f32 each", relu(64 * scale, 1 << 20), (3, 1.5)),
            ("ZLIB, 256 B of text each", source_text(20_000 * scale, 256), (2.5, 1.5)),
        ]:
            seconds = race(_zlib_contenders(plain, local, remote), rounds)
            size = sum(map(len, plain)) / 1e6
            yield from both_ways(title, size, "MB/s", seconds, peers, targets, limits)


def _zlib_contenders(plain, local, remote):
    import tensorflow as tf

    packed = {item: zlib.compress(item) for item in set(plain)}
    items = [packed[item] for item in plain]
    # Each side starts with, and ends with, its own kind of string tensor.
    ours, theirs, wanted = (
        sw.StringTensor.from_values(items),
        tf.constant(items),
        sw.StringTensor.from_values(plain),
    )
    return {
        LOCAL: (lambda: local.decode_compressed(ours, "ZLIB"), wanted.__eq__),
        "tf.io.decode_compressed": (
            lambda: tf.io.decode_compressed(theirs, "ZLIB"),
            lambda got: got.numpy().tolist() == plain,
        ),
        REMOTE: (lambda: remote.decode_compressed(ours, "ZLIB"), wanted.__eq__),
        "libdeflate alone": (
            lambda: _inflate_on_two_threads(ours, wanted.offsets),
            lambda got: np.array_equal(got, wanted.data),
        ),
    }


def _inflate_on_two_threads(items, targets):
    from shapewire_server.native.libraries import LIBDEFLATE

    out = np.empty(targets[-1], np.uint8)

    def inflate(start, stop):
        spans = items.offsets[start:stop], items.offsets[start + 1 : stop + 1]
        offsets = targets[start : stop + 1].copy()
        LIBDEFLATE.inflate(items.data, *spans, True, False, out[: targets[stop]], offsets)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(inflate, [0, len(items) // 2], [len(items) // 2, len(items)]))
    return out


def string_list(folder, scale, rounds):
    import tensorflow as tf

    random, count = np.random.default_rng(0), 1_000_000 * scale
    lengths = random.integers(0, 40, count)
    wanted = sw.StringTensor(random.bytes(lengths.sum()), np.concatenate([[0], lengths.cumsum()]))
    encoded, listed = lengths.astype(np.uint8).tobytes() + wanted.data.tobytes(), wanted.tolist()
    shape = delimited(2, *delimited(2, b"\x08" + varint(count)))
    (folder / "list").write_bytes(encoded)
    (folder / "tensor").write_bytes(b"".join([b"\x08\x07", *shape, *delimited(4, encoded)]))
    peer = "tf.io.parse_tensor"
    with sw.connect() as local, client_of("--data-root", folder) as remote:
        contenders = {
            LOCAL: (lambda: local.decode_string_list(folder / "list", count), wanted.__eq__),
            REMOTE: (
                lambda: remote.decode_string_list(sw.ServerFile("list"), count),
                wanted.__eq__,
            ),
            peer: (
                functools.partial(
                    tf.io.parse_tensor, tf.io.read_file(str(folder / "tensor")), tf.string
                ),
                lambda got: got.numpy().tolist() == listed,
            ),
        }
        seconds = race(contenders, rounds)
    title = "String list from a file"  # The peer's file is read off its clock.
    yield from both_ways(title, count / 1e6, "M strings/s", seconds, (peer, peer), (1.5, None))
