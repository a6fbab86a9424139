"""What is particular to ArrayRecord. `test_containers.py` has what it shares with TFRecord."""

import gzip
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire.v1 import records_pb2, records_pb2_grpc, stream_pb2
from shapewire_server.native._loops import highway_hash
from shapewire_server.records.containers import array_record as containers_array_record
from shapewire_server.records.containers import array_record_index
from shapewire_server.records.items import orders
from testkit.array_records import BLOCK, RiegeliFile, array_record, simple_data, wide_brotli
from testkit.support import MIB, SAMPLES, connected, field, in_process, measures_memory, varint
from testkit.tfrecords import flat, tfrecord

# What each of the samples holds.
RECORDS = [b"", *(b"record %d " % n * n for n in range(1, 12)), b"0123456789" * 15000, b"z"]


def sample(name):
    return gzip.decompress((SAMPLES / "array_record" / f"{name}.gz").read_bytes())


@pytest.fixture
def stored(data_root, tmp_path):
    def write(content, ending=".array_record"):
        (data_root / f"{tmp_path.name}{ending}").write_bytes(content)
        return sw.ServerFile(f"{tmp_path.name}{ending}")

    return write


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def both_reads(client, source):
    return [
        lambda: flat(client.read_records(source)),
        lambda: flat(client.dataset(source).batches(5)),
    ]


@pytest.mark.parametrize("may_use_avx2", [True, False])
def test_the_hash_has_the_known_values(may_use_avx2):
    known = {
        0: 0x72C3B1E9C0139FE1,
        3: 0x3BBB8DA470C80319,
        16: 0x3E13BE3A4140F4A7,
        31: 0x4D262A709C34AE7D,
        32: 0xB73F6DF550F9DCE4,
        33: 0xEC2F920014EAA741,
        64: 0xE34B1E100F1322AF,
    }
    assert {size: highway_hash(bytes(range(size)), may_use_avx2) for size in known} == known


@pytest.mark.parametrize("name", ["zstd", "uncompressed", "snappy", "brotli", "padded", "empty"])
def test_files_from_the_real_library_are_read(client, stored, name):
    source, records = stored(sample(name)), [] if name == "empty" else RECORDS
    assert [read() for read in both_reads(client, source)] == [records, records]
    data = client.dataset(source)
    assert [data[at] for at in range(len(data))] == records


def test_transposed_chunks_are_refused_by_name(local, stored):
    for read in both_reads(local, stored(sample("transposed"))):
        with pytest.raises(sw.InvalidArgumentError, match="transposed"):
            read()


@settings(max_examples=20)
@given(
    sizes=st.lists(st.integers(0, 40) | st.integers(BLOCK - 200, BLOCK - 60), max_size=12),
    group_size=st.integers(1, 5),
    compression=st.sampled_from([None, "zstd", "snappy", "brotli"]),
    chance=st.randoms(use_true_random=False),
)
def test_any_records_come_back_wherever_the_blocks_fall(
    local, tmp_path, sizes, group_size, compression, chance
):
    records = [random.Random(size).randbytes(size) for size in sizes]
    (path := tmp_path / "data").write_bytes(array_record(records, group_size, compression))
    assert flat(local.read_records(path)) == records
    chosen = [chance.randrange(len(records)) for _ in records[::2]]
    assert local.dataset(path).take(chosen).tolist() == [records[at] for at in chosen]


@pytest.mark.parametrize("count", [BLOCK - 65, BLOCK - 64, BLOCK - 50, BLOCK - 39])
def test_filler_follows_a_chunk_of_many_empty_records(local, stored, count):
    records = [b""] * count + [b"last"]
    assert flat(local.read_records(stored(array_record(records, count)), BLOCK)) == records


def test_a_flipped_bit_anywhere_is_data_loss(local, stored):
    content = sample("uncompressed")
    boundaries = range(0, len(content), BLOCK)
    places = {*range(0, 1300, 41), *range(0, len(content), 9973), len(content) - 1}
    for at in places.union(start + 9 for start in boundaries):
        source = stored(flipped(content, at))
        for read in both_reads(local, source):
            with pytest.raises(sw.DataLossError, match=rf"{source.path}.* offset \d"):
                read()


@pytest.mark.parametrize("size", [0, 30, 64, 1000, BLOCK, 2 * BLOCK, 3 * BLOCK, 4 * BLOCK - 1])
def test_a_file_that_was_cut_or_never_closed_says_so(local, stored, size):
    for read in both_reads(local, stored(sample("uncompressed")[:size])):
        with pytest.raises(sw.DataLossError, match="cut short, or its writer was never closed"):
            read()


def test_damage_costs_only_its_own_chunk(client, stored):
    content = sample("uncompressed")
    source = stored(flipped(content, content.index(b"record 4")))
    skipped = []
    kept = flat(client.read_records(source, skip_damaged=True, on_skip=skipped.append))
    assert kept == RECORDS[:3] + RECORDS[6:]
    (report,) = map(str, skipped)
    assert "record 3 at offset 136: the hash of the chunk's data is wrong; skipped 3 rec" in report
    data = client.dataset(source)
    assert data.take([2, 6]).tolist() == [RECORDS[2], RECORDS[6]]
    with pytest.raises(sw.DataLossError, match="record 5 at offset 136: the hash"):
        data.take([0, 5, 9])
    assert next(data.batches(3)).tolist() == RECORDS[:3]
    shuffled = data.batches(4, seed=1, skip_damaged=True, on_skip=skipped.append)
    assert (sorted(flat(shuffled)), len(skipped)) == (sorted(kept), 4)


def one_chunk(data, count, size, listed=None, **options):
    file = RiegeliFile()
    offset, size, count = listed or (file.add(b"r", data, count, size), size, count)
    if listed:
        file.add(b"r", data, 1, 3)
    return file.close([field(1, offset) + field(2, size) + field(3, count)], count, **options)


ABC = simple_data([b"abc"], None)
ZSTD_ABC = simple_data([b"abc"], "zstd")
HUGE = b"z\x01\x01" + varint(1 << 40)


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (one_chunk(ABC, 1, 4), sw.DataLossError, "layout"),
        (one_chunk(b"\0\2\1\1abc", 2, 3), sw.DataLossError, "do not add up"),
        (one_chunk(ZSTD_ABC[:-1], 1, 3), sw.DataLossError, "does not decompress"),
        (one_chunk(b"q" + ZSTD_ABC[1:], 1, 3), sw.InvalidArgumentError, "type 113"),
        (one_chunk(ABC, 1, 3, (64, 3, 2)), sw.DataLossError, "not those that the footer lists"),
        (one_chunk(ABC, 1, 3, (1 << 30, 3, 1)), sw.DataLossError, "cannot lie in the file"),
        (one_chunk(ABC, 1, 3, (64, 3, 1 << 40)), sw.DataLossError, "1099511627776 records"),
        (one_chunk(ABC, 1, 3, version=2), sw.InvalidArgumentError, "version 2"),
        (one_chunk(HUGE, 1, 1 << 40), sw.ResourceExhaustedError, "1099511627776"),
        (one_chunk(HUGE, 1000, 1 << 40), sw.ResourceExhaustedError, "memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_right_hashes_vouch_for_nothing_else(local, stored, content, error, message):
    for read in both_reads(local, stored(content)):
        with pytest.raises(error, match=message):
            read()


def brotli_chunk(stream, size):
    return one_chunk(b"b\x01\x01" + varint(size) + stream, 1, size)


@pytest.mark.parametrize("size", [2 * MIB - 8, 2 * MIB - 7, 2 * MIB])
def test_brotli_with_a_large_window_is_read(local, stored, size):
    source = stored(brotli_chunk(wide_brotli(size, 2), 2 * size))
    assert [read() for read in both_reads(local, source)] == [[b"a" * 2 * size]] * 2


@measures_memory
def test_a_brotli_window_takes_no_more_memory_than_its_chunk_states(data_root, stored):
    source = stored(brotli_chunk(wide_brotli(16 * MIB, 20), 3))
    with connected("--data-root", data_root) as (server, client):
        idle = server.peak_memory()
        for read in both_reads(client, source):
            with pytest.raises(sw.DataLossError, match="does not decompress to its 3 bytes"):
                read()
        assert server.peak_memory() - idle < 50 * MIB


def test_opening_reads_no_record(local, stored):
    content = sample("zstd")
    assert len(local.dataset(stored(flipped(content, 110)))) == len(RECORDS)


def test_a_read_resumes_inside_a_chunk(channel, stored):
    request = records_pb2.RecordsRequest(
        sources=[{"path": stored(sample("snappy")).path}],
        cursor={"record": 6, "offset": 5, "position": 6},
    )
    frames = [records_pb2.ReadRecordsRequest(header=request, end=stream_pb2.End())]
    replies = list(records_pb2_grpc.RecordsStub(channel).ReadRecords(iter(frames)))
    assert sum(reply.header.count for reply in replies) == len(RECORDS) - 6
    assert b"".join(reply.chunk for reply in replies).endswith(b"".join(RECORDS[6:]))


def test_other_kinds_of_source_are_refused_with_the_way_on(local, stored):
    ours, other = stored(sample("zstd")), stored(tfrecord([b"a"]), ".tfrecord")
    for sources in (sample("zstd"), [other, ours], [ours, other]):
        with pytest.raises(sw.DataLossError, match=r"kinds? of file"):
            list(local.read_records(sources))


def test_a_shuffle_of_large_chunks_decodes_each_once(tmp_path, monkeypatch):
    """With the sizes scaled down, a block holds about one chunk of each file."""
    monkeypatch.setattr(orders, "PLAIN_BLOCK_BYTES", 4000)
    monkeypatch.setattr(orders, "COMPRESSED_BLOCK_BYTES", 4000)
    monkeypatch.setattr(array_record_index, "_LARGE_CHUNK_BYTES", 1000)
    records = [b"%020d" % n for n in range(2001)]
    for at in range(2):
        (tmp_path / str(at)).write_bytes(array_record(records[at::2], 100, None))
    unpacked, unpack = [], containers_array_record.unpack

    def counting(stored, bounds, chunks, allowance):
        unpacked.append(len(chunks))
        return unpack(stored, bounds, chunks, allowance)

    monkeypatch.setattr(containers_array_record, "unpack", counting)
    with in_process() as client:
        data = client.dataset(tmp_path)
        shuffled = flat(data.batches(50, seed=1))
        assert sum(unpacked) == 21
        shards = [flat(data.batches(50, seed=1, shard=(at, 2))) for at in range(2)]
    assert shuffled != records == sorted(shuffled) == sorted(shards[0] + shards[1])
