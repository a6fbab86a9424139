"""What every container must do. A new one needs only a row in `WRITERS`."""

import functools
import gzip
import zlib

import pytest

import shapewire as sw
from shapewire._base.tasks import complete
from shapewire_server.records.containers import CONTAINERS, container_of
from shapewire_server.storage import PinnedFile
from shapewire_server.storage.local import OwnFiles
from testkit.array_records import array_record
from testkit.tfrecords import flat, tfrecord

# For each container, the ways to write it, and whether the result has random access.
WRITERS = {
    "tfrecord": {
        "plain": (tfrecord, True),
        "gzip": (lambda records: gzip.compress(tfrecord(records), 0), False),
        "zlib": (lambda records: zlib.compress(tfrecord(records), 0), False),
    },
    "array_record": {
        "zstd": (array_record, True),
        "plain": (functools.partial(array_record, group_size=4, compression=None), True),
    },
}
RECORDS = [b"", b"a", *(b"record %d " % n * n for n in range(60)), bytes(range(256)) * 5000, b"z"]


@pytest.fixture(params=[(name, way) for name in WRITERS for way in WRITERS[name]], ids="-".join)
def kind(request):
    return request.param


@pytest.fixture
def stored(kind, data_root, tmp_path):
    """Writes records, or changed bytes of them, where the client can read them."""

    def write(records, change=bytes):
        (data_root / tmp_path.name).write_bytes(change(WRITERS[kind[0]][kind[1]][0](records)))
        return sw.ServerFile(tmp_path.name)

    return write


def test_every_container_is_tested():
    assert WRITERS.keys() == CONTAINERS.keys()


def test_its_files_are_recognised(kind, stored, data_root):
    path = str(data_root / stored(RECORDS).path)
    file = PinnedFile(OwnFiles(), path, OwnFiles().open(path).version)
    assert complete(container_of(file)).name == kind[0]


@pytest.mark.parametrize("records", [RECORDS, []], ids=["some", "none"])
def test_a_scan_and_the_index_give_the_records_in_order(client, stored, records):
    source = stored(records)
    assert flat(client.read_records(source, 7)) == records
    assert client.inspect_records(source).count == len(client.dataset(source)) == len(records)
    assert flat(client.dataset(source).batches(7)) == records


def test_shuffled_shards_have_each_record_once(client, stored):
    data = client.dataset(stored(RECORDS))
    shards = [flat(data.batches(7, seed=1, shard=(at, 3))) for at in range(3)]
    assert sorted(record for shard in shards for record in shard) == sorted(RECORDS)


def test_chosen_records_are_given_or_refused_as_the_listing_says(client, stored, kind):
    source, has_random_access = stored(RECORDS), WRITERS[kind[0]][kind[1]][1]
    assert [not file.is_compressed for file in client.list_files(source)] == [has_random_access]
    if has_random_access:
        chosen = [62, 0, 5, 5, 63, 4]
        assert client.dataset(source).take(chosen).tolist() == [RECORDS[at] for at in chosen]
    else:
        with pytest.raises(sw.FailedPreconditionError, match="compressed"):
            client.dataset(source).take([0])


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[:-3], id="cut"),
        pytest.param(lambda data: data.replace(b"record 30", b"Record 30", 1), id="a flipped bit"),
    ],
)
def test_damage_is_data_loss_that_names_the_file(client, stored, damage):
    source = stored(RECORDS, damage)
    for read in (client.read_records, lambda source: client.dataset(source).batches(7)):
        with pytest.raises(sw.DataLossError, match=source.path):
            list(read(source))


def test_the_digest_tells_another_order_from_a_copy(client, stored):
    def digest(records):
        return client.list_files(stored(records))[0].digest

    assert digest(RECORDS) == digest(RECORDS) != digest(RECORDS[::-1])
