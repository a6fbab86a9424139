import asyncio
import gzip
import io
import os
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shapewire as sw
from shapewire_server.formats.record_ranges import Damage, Origin, RecordRange
from shapewire_server.formats.tfrecord import RecordScanner
from shapewire_server.runtime.allowance import Allowance, Unmetered
from testkit.support import MIB, SAMPLES, connected, measures_memory, wait_until
from testkit.tfrecords import example, flat, header, tfrecord
from testkit.unreliable import Relay

RECORDS = [b"abc", b"", b"\0" * 40, b"last"]
STARTS = [0, 19, 35, 91, 111]


def read_until_error(batches):
    records = []
    with pytest.raises(sw.DataLossError) as caught:  # noqa: PT012
        for batch in batches:
            records += batch.tolist()
    return records, str(caught.value)


def test_the_framing_is_tensorflows(client):
    data = bytes.fromhex("0300000000000000 b099490e 616263 6e57f121")
    assert tfrecord([b"abc"]) == data
    assert flat(client.read_records(data)) == [b"abc"]
    assert flat(client.read_records(b"")) == []


@pytest.mark.parametrize(
    "pack",
    [bytes, zlib.compress, gzip.compress, lambda d: gzip.compress(d[:25]) + gzip.compress(d[25:])],
)
def test_compression_is_recognised_from_the_content(client, pack):
    batches = [batch.tolist() for batch in client.read_records(pack(tfrecord(RECORDS)), 3)]
    assert batches == [RECORDS[:3], RECORDS[3:]]


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x9C78])
def test_a_plain_file_may_start_with_a_magic_number(client, length):
    assert flat(client.read_records(tfrecord([bytes(length)]))) == [bytes(length)]


def test_a_file_cut_anywhere_gives_its_good_records_and_then_the_place(client):
    data = tfrecord(RECORDS)
    for size in set(range(len(data))) - set(STARTS):
        whole = sum(start <= size for start in STARTS) - 1
        records, message = read_until_error(client.read_records(data[:size]))
        assert records == RECORDS[:whole]
        assert message.startswith(f"record {whole} at offset {STARTS[whole]}: the file is cut")


def test_any_flipped_byte_costs_one_record(client):
    for at in range(STARTS[-1]):
        data = bytearray(tfrecord(RECORDS))
        data[at] ^= 0x40
        hit = sum(start <= at for start in STARTS) - 1
        records, message = read_until_error(client.read_records(data))
        assert records == RECORDS[:hit]
        assert message.startswith(f"record {hit} at offset {STARTS[hit]}: the checksum")
        reports = []
        kept = flat(client.read_records(data, skip_damaged=True, on_skip=reports.append))
        assert kept == RECORDS[:hit] + RECORDS[hit + 1 :]
        assert [str(report).partition("; skipped ")[0] for report in reports] == [message]


@given(
    st.lists(st.binary(max_size=30), max_size=6),
    st.integers(1, 40),
    st.integers(0, 6),
    st.booleans(),
)
def test_blocks_may_be_cut_anywhere(records, step, junk_at, knows_size):
    data = tfrecord(records[:junk_at]) + b"\xff" * 13 + tfrecord(records[junk_at:])
    size = len(data) if knows_size else None
    allowance = Allowance(MIB, Unmetered())
    scanner, blocks = RecordScanner(Origin(), size, allowance, True), np.frombuffer(data, "u1")
    found = [f for at in range(0, len(data), step) for f in scanner.feed(blocks[at : at + step])]
    found += scanner.finish()
    splits = [f for f in found if isinstance(f, RecordRange)]
    assert [s.read(at, allowance).tobytes() for s in splits for at in range(len(s))] == records
    assert [f.dropped for f in found if isinstance(f, Damage)] == ["13 bytes"]


def test_damaged_compression_comes_after_the_records_before_it(client):
    whole = flat(client.read_records(SAMPLES / "examples.tfrecord"))
    records, message = read_until_error(
        client.read_records(SAMPLES / "examples_truncated.tfrecord.gz")
    )
    assert records == whole[:3]
    assert (
        "examples_truncated.tfrecord.gz', record 3 at offset 511: the GZIP stream is cut" in message
    )
    bad_checksum = zlib.compress(tfrecord(RECORDS))[:-1] + b"?"
    assert read_until_error(client.read_records(bad_checksum))[0] == RECORDS


def test_skipping_moves_on_to_the_next_file_and_warns(client):
    large = gzip.compress(tfrecord([os.urandom(MIB)] * 5), 1)
    sources = [large[:20] + bytes(50) + large[70:], b"not a record at all", tfrecord(RECORDS)]
    with pytest.warns(sw.DataWarning) as caught:
        assert flat(client.read_records(sources, skip_damaged=True))[-4:] == RECORDS
    assert "skipped the rest of the file" in str(caught[-2].message)
    assert "skipped 19 bytes" in str(caught[-1].message)


def test_a_slow_consumer_still_gets_every_record_before_the_damage(server):
    data = tfrecord([bytes(50_000)] * 40) + b"damage, and more" + bytes(30 * MIB)

    def failed_reads():
        return server.metrics().get(
            'shapewire_calls_total{code="DATA_LOSS",method="ReadRecords"}', 0
        )

    def let_the_error_overtake(earlier):
        wait_until(lambda: failed_reads() > earlier)

    with sw.connect(server.address) as own:
        earlier, batches = failed_reads(), own.read_records(data, 1)
        next(batches)
        let_the_error_overtake(earlier)
        assert len(read_until_error(batches)[0]) == 39

    async def scenario():
        async with sw.aio.connect(server.address) as own:
            earlier, batches = failed_reads(), own.read_records(data, 1)
            await anext(batches)
            await asyncio.to_thread(let_the_error_overtake, earlier)
            for _ in range(39):
                await anext(batches)
            with pytest.raises(sw.DataLossError):
                await anext(batches)

    asyncio.run(scenario())


def test_a_huge_length_allocates_nothing(client):
    data = header(1 << 50) + bytes(3 * MIB)
    assert "the file is cut" in read_until_error(client.read_records(data))[1]
    with pytest.raises(sw.ResourceExhaustedError, match="record 0 at offset 0"):
        list(client.read_records(gzip.compress(data)))


def test_records_may_span_many_chunks(client):
    records = [os.urandom(size) for size in (5 * MIB, 3, 2 * MIB + 1, MIB - 16)]
    assert flat(client.read_records(io.BytesIO(tfrecord(records)), 1)) == records


@pytest.fixture(scope="module")
def parts(data_root):
    (data_root / "parts").mkdir()
    records = [b"%d" % number for number in range(50)]
    for index, (start, stop) in reversed(list(enumerate([(0, 7), (7, 7), (7, 40), (40, 50)]))):
        (data_root / "parts" / f"{index}.tfrecord").write_bytes(tfrecord(records[start:stop]))
    return records


@pytest.mark.parametrize("count", [1, 2, 3, 60])
def test_shards_cover_every_record_once_from_any_kind_of_source(client, data_root, parts, count):
    uploads = [path.read_bytes() for path in sorted((data_root / "parts").iterdir())]
    mixed = [uploads[0], sw.ServerFile("parts/1.tfrecord"), *uploads[2:]]
    sources = [sw.ServerFile("par*/?.tfrecord"), data_root / "parts" / "*", uploads, mixed]
    shards = [
        [flat(client.read_records(s, shard=(i, count))) for i in range(count)] for s in sources
    ]
    assert all(other == shards[0] for other in shards)
    assert sorted((record for shard in shards[0] for record in shard), key=int) == parts
    assert all(shard == sorted(shard, key=int) for shard in shards[0])


def test_drop_remainder(client, parts):
    batches = client.read_records(sw.ServerFile("parts/*"), 16, drop_remainder=True)
    assert flat(batches) == parts[:48]


def test_globs_match_something_and_stay_inside_the_root(client, data_root, tmp_path):
    (data_root / "escape").unlink(missing_ok=True)
    (data_root / "escape").symlink_to(tmp_path)
    for pattern, error in [
        (sw.ServerFile("none-*"), sw.NotFoundError),
        (tmp_path / "none-*", sw.NotFoundError),
        (sw.ServerFile("../*"), sw.PermissionDeniedError),
        (sw.ServerFile("esc*/*"), sw.PermissionDeniedError),
    ]:
        with pytest.raises(error):
            list(client.read_records(pattern))


def test_a_broken_read_resumes_unless_the_files_changed(server, data_root):
    records = [number.to_bytes(4) * 2000 for number in range(3000)]
    (data_root / "resume-1").write_bytes(tfrecord(records))
    with Relay(server.address) as relay, sw.connect(relay.address) as client:
        relay.cut_after(9 * MIB, then=lambda: 9 * MIB)
        assert flat(client.read_records(sw.ServerFile("resume-*"), 7)) == records
        assert relay.cuts >= 2
        batches = client.read_records(sw.ServerFile("resume-*"))
        next(batches)
        (data_root / "resume-0").write_bytes(tfrecord(RECORDS))
        assert "the files changed" in read_until_error(batches)[1]


@measures_memory
def test_memory_does_not_grow_with_the_file(tmp_path):
    (tmp_path / "large.gz").write_bytes(gzip.compress(tfrecord([bytes(1000)] * 1000), 1) * 600)
    with connected("--data-root", tmp_path, "--workers", 2) as (server, client):
        idle = server.peak_memory()
        assert sum(map(len, client.read_records(sw.ServerFile("large.gz"), 5000))) == 600_000
        assert server.peak_memory() - idle < 80e6  # A few batches of 5 MB.


def test_arguments_are_copied_and_checked_at_the_call(client):
    features = {"a": sw.Feature("s64[]"), "b": sw.Feature("s64[]")}
    sources = [tfrecord([example(a=[1], b=[2])] * 2)]
    batches = client.read_examples(sources, features, 1)
    sources.clear()
    for _ in range(2):
        features["a"] = features.pop("a")
        assert {name: column.item() for name, column in next(batches).items()} == {"a": 1, "b": 2}
    for read in (
        client.read_records,
        lambda *given: client.read_examples(given[0], features, given[1]),
    ):
        with pytest.raises(sw.InvalidArgumentError, match="batch_size"):
            read(b"", 0)
