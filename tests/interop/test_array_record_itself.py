"""Files that the real array_record writes. Optional: see `make interop`."""

import random

import pytest

from testkit.array_records import array_record
from testkit.tfrecords import flat

library = pytest.importorskip(
    "array_record.python.array_record_module", reason="see `make interop`"
)


def records_of(kind):
    chance = random.Random(0)
    if kind == "tiny":  # Chunks of these need filler.
        return [b"x" * (at % 1000 == 0) for at in range(70_000)]
    sizes = [int(chance.paretovariate(0.5)) % 3_000_000 - 1 for _ in range(600)]
    return [chance.randbytes(size // 2) * 2 for size in sizes]


@pytest.mark.parametrize("compression", ["uncompressed", "zstd:3", "zstd:19", "snappy", "brotli:1"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mixed", "group_size:1"),
        ("mixed", "group_size:7,pad_to_block_boundary:true"),
        ("mixed", "group_size:65536"),
        ("tiny", "group_size:65480"),
    ],
)
def test_its_files_are_read_exactly(local, tmp_path, compression, kind, options):
    records, path = records_of(kind), tmp_path / "data"
    writer = library.ArrayRecordWriter(str(path), f"{options},{compression}")
    for record in records:
        writer.write(record)
    writer.close()
    assert flat(local.read_records(path, 10_000)) == records
    data, chosen = local.dataset(path), random.Random(1).choices(range(len(records)), k=200)
    assert data.take(chosen).tolist() == [records[at] for at in chosen]
    assert sorted(flat(data.batches(10_000, seed=1))) == sorted(records)


@pytest.mark.parametrize("compression", [None, "zstd", "snappy", "brotli"])
def test_it_reads_the_files_of_our_other_tests(tmp_path, compression):
    records = records_of("mixed")
    (tmp_path / "data").write_bytes(array_record(records, 3, compression))
    assert library.ArrayRecordReader(str(tmp_path / "data")).read_all() == records
