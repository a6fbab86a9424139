"""What a data set asks of a bucket. The tests in tests/datasets also run from one."""

import gzip
import math
import multiprocessing
import operator
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

import shapewire as sw
from shapewire_server.records.items import orders
from testkit.buckets import cloud_at
from testkit.datasets_on_disk import NUMBER, Folder, numbers
from testkit.support import MIB, SAMPLES
from testkit.tfrecords import example, tfrecord


@pytest.fixture(scope="module")
def shards(s3, tmp_path_factory):
    """2,000 records in 20 MB."""
    folder = Folder(tmp_path_factory.mktemp("shards"), "data")
    folder.write_shards([500] * 4, padding=10_000)
    folder.url = s3.put_folder("shards", folder.path)
    return folder


@pytest.mark.parametrize("seed", [None, 1])
def test_a_shard_fetches_only_its_own_part(own, shards, gateway, seed):
    with sw.connect() as indexer:
        indexer.dataset(shards.url)
    data = own.dataset(shards.url, NUMBER)
    gateway.requests.clear()
    got = numbers(data.batches(64, seed, shard=(1, 4)))
    assert got == numbers(own.dataset(shards.path, NUMBER).batches(64, seed, shard=(1, 4)))
    assert 5_000_000 < gateway.bytes_asked < 5_100_000
    assert all(request.range for request in gateway.requests)


def test_an_object_is_indexed_once(own, shards, gateway):
    own.dataset(shards.url)
    gateway.requests.clear()
    with sw.connect() as other:
        assert other.dataset(shards.url, NUMBER)[1234]["n"] == 1234
    assert 10_000 < gateway.bytes_asked < 11_000


def test_an_open_data_set_reads_with_the_credentials_of_the_moment(own, shards, gateway):
    """Temporary keys are replaced in the course of a long training run."""
    data = own.dataset(shards.url, NUMBER)
    with cloud_at(gateway.address, AWS_SECRET_ACCESS_KEY="another"):
        with pytest.raises(sw.PermissionDeniedError):
            data.take([7])
        with pytest.raises(sw.PermissionDeniedError):
            next(data.batches(8))
    assert data.take([7])["n"].tolist() == [7]


def test_an_epoch_goes_on_through_cut_connections(own, shards, gateway):
    gateway.cut_after = lambda request: 2 * MIB if request.range else math.inf
    data = own.dataset(shards.url, NUMBER)
    wanted = numbers(own.dataset(shards.path, NUMBER).batches(64, 1))
    assert numbers(data.batches(64, 1)) == wanted
    assert len(gateway.cuts) >= 4


@pytest.mark.usefixtures("fixed_window")
@pytest.mark.parametrize(
    "pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["plain", "gzip"]
)
def test_an_object_replaced_in_mid_epoch_is_data_loss(client_with, s3, tmp_path, monkeypatch, pack):
    monkeypatch.setattr(orders, "PLAIN_BLOCK_BYTES", MIB)
    folder = Folder(tmp_path, "data")
    folder.write_shards([100, 100], pack, padding=100_000)
    s3.put_folder("epoch", folder.path)
    with client_with("--data-root", "s3://data", "--memory-bytes", "16MiB") as client:
        batches = client.dataset(
            sw.ServerFile("epoch"), NUMBER | {"pad": sw.Feature("string[]")}
        ).batches(2)
        got = numbers([next(batches)])
        s3.put("epoch/shard-001", folder.path / "shard-000")
        with pytest.raises(sw.DataLossError, match="shard-001' changed"):
            got.extend(number for batch in batches for number in batch["n"])
    assert got == list(range(len(got)))


def test_signed_urls_make_a_data_set_that_shows_no_secret(own, s3, shards, gateway):
    urls = [s3.signed(f"shards/shard-00{at}", gateway.address) for at in (0, 1)]
    data, files = own.dataset(urls, NUMBER), own.list_files(urls)
    assert data.take([999, 3])["n"].tolist() == [999, 3]
    assert [file.source for file in files] == urls
    assert "Amz" not in f"{data} {data.batches(1).state()} {files} {pickle.dumps(data)}"
    assert pickle.loads(pickle.dumps(data))[3]["n"] == 3
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        reading = "__import__('pickle').loads(saved)[3]"
        with pytest.raises(sw.UnauthenticatedError, match="came from a pickle"):
            worker.submit(eval, reading, {"saved": pickle.dumps(data)}).result()
        assert worker.submit(operator.getitem, data, 3).result()["n"] == 3


def test_files_that_differ_only_in_their_query_are_not_mixed_up(own, gateway):
    def download(request):  # With no ETag, and of one size.
        return 200, tfrecord([example(n=[int(request.path[-1])])])

    gateway.before = download
    data = own.dataset([f"http://{gateway.address}/download?id={n}" for n in (1, 2)], NUMBER)
    assert numbers(data.batches(2)) == [1, 2]


def test_a_tfds_folder_is_opened_by_a_few_checksums_of_its_shards(own, s3, gateway):
    url = s3.put_folder("tfds/detect", SAMPLES / "tfds" / "detect")
    data, local = own.dataset(url, ["id"]), own.dataset(SAMPLES / "tfds" / "detect", ["id"])
    ranges = [request.range for request in gateway.requests if "tfrecord" in request.path]
    assert sum(map(len, ranges)) < 3 * 100
    assert list(data) == list(local)


def test_forked_workers_read_the_data_set_that_their_parent_opened(own, shards):
    data, fork = own.dataset(shards.url, NUMBER), multiprocessing.get_context("fork")
    results = fork.Queue()

    def work(part):
        results.put(numbers(data.batches(50, seed=2, part=(part, 2))))

    for part in range(2):
        fork.Process(target=work, args=[part], daemon=True).start()
    assert sorted(results.get(timeout=30) + results.get(timeout=30)) == list(range(2000))
