"""Epochs, shuffles, shards and saved states."""

import asyncio
import gzip
import itertools
import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shapewire as sw
from shapewire_server.records.items import orders
from testkit.datasets_on_disk import NUMBER, Folder, numbers
from testkit.support import MIB
from testkit.tfds_folders import write_tfds
from testkit.tfrecords import example, tfrecord
from testkit.unreliable import Relay

PACKS = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


@pytest.fixture
def small_blocks(monkeypatch):
    """For the in-process services, so that a little data takes many blocks."""
    monkeypatch.setattr(orders, "PLAIN_BLOCK_BYTES", 1000)
    monkeypatch.setattr(orders, "COMPRESSED_BLOCK_BYTES", 400)
    monkeypatch.setattr(orders, "STRATA", 3)
    monkeypatch.setattr(orders, "INTERLEAVED_FILES", 2)


@PACKS
def test_each_epoch_has_each_record_once_in_an_order_of_its_own(client, folder, pack):
    data = client.dataset(folder.write_shards([40, 0, 7, 53], pack), NUMBER)
    assert numbers(data.batches(16, epochs=2)) == [*range(100)] * 2
    batches = list(data.batches(16, seed=1, epochs=2))
    assert [len(batch["n"]) for batch in batches] == ([16] * 6 + [4]) * 2
    first, second, other = numbers(batches[:7]), numbers(batches[7:]), numbers(data.batches(9, 2))
    assert sorted(first) == sorted(second) == list(range(100))
    assert len({tuple(order) for order in (first, second, other, sorted(first))}) == 4
    assert numbers(data.batches(7, seed=1)) == first
    assert numbers(data.batches(7, seed=1, epochs=range(1, 2))) == second
    assert numbers(data.batches(16, seed=1, drop_remainder=True)) == first[:96]
    endless = data.batches(100, seed=1, epochs=None)
    assert numbers(itertools.islice(endless, 3))[:200] == first + second


@PACKS
def test_the_order_does_not_depend_on_workers_memory_or_features(client_with, folder, local, pack):
    source = folder.write_shards([300, 500], pack, padding=2000)
    wanted = numbers(local.dataset(source, NUMBER).batches(64, seed=5, shard=(1, 2)))
    flags = "--data-root", folder.path.parent, "--workers", 1, "--memory-bytes", "16MiB"
    with client_with(*flags) as client:
        data = client.dataset(source, NUMBER | {"pad": sw.Feature("string[]")})
        assert numbers(data.batches(300, seed=5, shard=(1, 2))) == wanted


@PACKS
@settings(max_examples=60)
@given(
    counts=st.lists(st.integers(0, 60), min_size=1, max_size=6),
    shards=st.integers(1, 4),
    parts=st.integers(1, 3),
    batch_size=st.integers(1, 4) | st.integers(1, 20),
    seed=st.none() | st.integers(0, 2**64 - 1),
    stop=st.integers(0, 12),
)
def test_shards_keep_in_step_and_miss_nothing_and_a_state_resumes(
    local, tmp_path_factory, small_blocks, pack, counts, shards, parts, batch_size, seed, stop
):
    folder = Folder(tmp_path_factory.mktemp("walk"), "data")
    folder.write_shards(counts, pack)
    data = local.dataset(folder.path, NUMBER)

    def walk(shard=0, **options):
        return data.batches(batch_size, seed, shard=(shard, shards), **options)

    total = sum(counts)
    if total % shards and (total < shards or batch_size == 1):
        with pytest.raises(
            sw.InvalidArgumentError, match=r"same number of batches.*drop_remainder"
        ):
            walk()
        return
    each = [[batch["n"].tolist() for batch in walk(shard)] for shard in range(shards)]
    assert len({len(batches) for batches in each}) == 1
    assert all(0 < len(batch) <= batch_size for batches in each for batch in batches)
    assert sorted(n for batches in each for batch in batches for n in batch) == list(range(total))
    for shard in {0, shards - 1}:
        stretches = [
            batch["n"].tolist() for at in range(parts) for batch in walk(shard, part=(at, parts))
        ]
        assert stretches == each[shard]
        for at in range(parts):
            turns = walk(shard, part=(at, parts), interleave=True)
            first = [batch["n"].tolist() for batch in itertools.islice(turns, stop)]
            rest = walk(shard, part=(at, parts), interleave=True, state=turns.state())
            assert first + [batch["n"].tolist() for batch in rest] == each[shard][at::parts]
    batches = walk(epochs=2)
    list(itertools.islice(batches, stop))
    resumed = walk(epochs=2, state=json.loads(json.dumps(batches.state())))
    assert [batch["n"].tolist() for batch in resumed] == [batch["n"].tolist() for batch in batches]


@pytest.mark.parametrize(
    ("labels", "batch_size"), [(10, 32), (1000, 256), (1000, 4096), (50_000, 256)]
)
@pytest.mark.parametrize("shards", [1, 4])
def test_sorted_labels_are_mixed_nearly_as_by_a_uniform_shuffle(
    local, data_root, many, monkeypatch, labels, batch_size, shards
):
    size = sum(path.stat().st_size for path in many.path.iterdir())
    monkeypatch.setattr(orders, "PLAIN_BLOCK_BYTES", size // 8)
    order = np.array(
        numbers(local.dataset(many.source, NUMBER).batches(4096, 1, shard=(0, shards)))
    )

    def distinct(order):
        batches = order[: len(order) // batch_size * batch_size].reshape(-1, batch_size)
        return np.mean([len(np.unique(batch * labels // 200_000)) for batch in batches])

    assert distinct(order) >= 0.9 * distinct(np.random.default_rng(0).permutation(200_000))


@pytest.fixture(scope="module")
def many(data_root):
    folder = Folder(data_root, "many")
    folder.write_shards([50_000] * 4)
    return folder


def test_compressed_files_are_interleaved(local, folder, monkeypatch):
    monkeypatch.setattr(orders, "COMPRESSED_BLOCK_BYTES", 100_000)
    data = local.dataset(folder.write_shards([400] * 4, gzip.compress, padding=1000), NUMBER)
    first = np.array(numbers([next(data.batches(64, seed=1))]))
    assert set(first // 400) == {0, 1, 2, 3}
    assert (first % 400).max() < 25


def test_compressed_data_may_be_larger_than_the_memory(client_with, folder):
    folder.write_shards([100], lambda data: gzip.compress(data, 1), padding=100_000)
    member = (folder.path / "shard-000").read_bytes()
    for index in range(4):
        folder.write(f"shard-{index:03}", member * 16)
    with client_with("--data-root", folder.path.parent, "--memory-bytes", "448MiB") as client:
        data = client.dataset(folder.source, NUMBER)
        assert sorted(numbers(data.batches(32, seed=1))) == sorted([*range(100)] * 64)


def test_a_state_goes_on_from_a_copy_of_the_data_elsewhere(local, remote, folder, tmp_path):
    batches = remote.dataset(folder.write_shards([30, 20]), NUMBER).batches(8, seed=3, epochs=2)
    next(batches)
    copy = shutil.copytree(folder.path, tmp_path / "copy")
    os.utime(copy / "shard-000", (1, 1))
    resumed = local.dataset(copy / "shard-*", NUMBER).batches(8, 3, 2, state=batches.state())
    assert numbers(resumed) == numbers(batches)


def test_a_state_of_another_read_is_refused_with_what_differs(local, folder):
    data = local.dataset(folder.write_shards([10, 10]))
    state = data.batches(4, seed=1, epochs=range(2, 3)).state()

    def refusal(**options):
        arguments = {"batch_size": 4, "seed": 1, "epochs": 3, "state": state} | options
        with pytest.raises(sw.Error) as caught:
            local.dataset(folder.source).batches(**arguments)
        return str(caught.value)

    assert "seed was 1, and is now 2" in refusal(seed=2)
    assert "batch_size was 4, and is now 5" in refusal(batch_size=5)
    assert "shard was [0, 1], and is now [1, 2]" in refusal(shard=(1, 2))
    assert "drop_remainder was False" in refusal(drop_remainder=True)
    assert "in epoch 2" in refusal(epochs=2)
    assert "upgrade" in refusal(state=state | {"version": 3})
    assert "wanted what state() gave" in refusal(state={})
    assert "the state's batch" in refusal(state=state | {"batch": 6})
    folder.write_shards([10, 10], padding=1)
    assert refusal().endswith("another read: the files have other sizes")
    (folder.path / "shard-001").rename(folder.path / "shard-002")
    assert "other names" in refusal()
    folder.write_shards([10, 3])
    assert "it had 2 files, and now has 3; it had 20 records, and now has 23" in refusal()


@PACKS
@pytest.mark.parametrize("order", [[0, 1, 2, 4, 3], [0, 2, 1, 3, 4], [1, 0, 2, 3, 4]])
def test_a_state_is_refused_on_records_that_were_written_again_in_another_order(
    client, folder, pack, order
):
    def written(order):
        records = tfrecord(example(n=[n], pad=[bytes(100)]) for n in order)
        folder.write("shard-001", records if pack is bytes else gzip.compress(records, 0, mtime=0))
        return client.dataset(folder.source, NUMBER)

    folder.write_shards([3, 5, 3], pack)
    state = written(range(5)).batches(2, seed=1).state()
    with pytest.raises(sw.InvalidArgumentError, match="written again"):
        written(order).batches(2, seed=1, state=state)
    assert len(numbers(written(range(5)).batches(2, seed=1, state=state))) == 11


def test_a_state_is_refused_on_a_tfds_folder_that_was_written_again(client, folder):
    def written(order):
        root = {"featuresDict": {"features": {"n": {"tensor": {"dtype": "int64"}}}}}
        return client.dataset(write_tfds(folder, root, [example(n=[n]) for n in order]))

    state = written([1, 2, 3]).batches(2).state()
    with pytest.raises(sw.InvalidArgumentError, match="written again"):
        written([3, 2, 1]).batches(2, state=state)


def test_endless_epochs_of_no_batch_are_refused(local, folder):
    data = local.dataset(folder.write_shards([3]))
    assert list(data.batches(4, epochs=10**9, drop_remainder=True)) == []
    with pytest.raises(sw.InvalidArgumentError, match="make no batch"):
        data.batches(4, epochs=None, drop_remainder=True)
    with pytest.raises(sw.InvalidArgumentError, match="2 batches leave none for part 2 of 4"):
        data.batches(2, epochs=None, part=(2, 4))


@PACKS
@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    ("batch_size", "long", "short"), [(32, [32, 31], [32, 30]), (31, [31, 31, 1], [31, 30, 1])]
)
def test_eight_ranks_get_each_of_503_records_once_in_as_many_batches(
    client, folder, pack, seed, batch_size, long, short
):
    data = client.dataset(folder.write_shards([300, 203], pack), NUMBER)
    ranks = [list(data.batches(batch_size, seed, shard=(rank, 8))) for rank in range(8)]
    assert [[len(batch["n"]) for batch in batches] for batches in ranks] == [long] * 7 + [short]
    assert sorted(numbers(itertools.chain(*ranks))) == list(range(503))
    assert (
        numbers(data.batches(31, seed, shard=(0, 8), drop_remainder=True)) == numbers(ranks[0])[:62]
    )


def test_shards_that_cannot_keep_in_step_are_refused(client, folder):
    data = client.dataset(folder.write_shards([3]), NUMBER)
    with pytest.raises(sw.InvalidArgumentError, match="use at most 3 shards"):
        data.batches(4, shard=(0, 8))
    with pytest.raises(sw.InvalidArgumentError, match="use a batch_size of at least 2"):
        data.batches(1, shard=(0, 2))
    assert numbers(data.batches(1, shard=(1, 2), drop_remainder=True)) == [1]


@PACKS
@pytest.mark.parametrize("padding", [0, 100_000])
def test_interleaved_parts_have_every_other_batch(client, folder, pack, padding):
    data = client.dataset(folder.write_shards([7, 8], pack, padding), NUMBER)
    parts = [numbers(data.batches(4, part=(at, 2), interleave=True)) for at in range(2)]
    assert parts == [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14]]


@PACKS
def test_an_epoch_goes_on_through_cut_connections(server, folder, pack):
    source = folder.write_shards([1500, 1500], pack, padding=8000)
    with Relay(server.address) as relay, sw.connect(relay.address) as client:
        data = client.dataset(source, NUMBER | {"pad": sw.Feature("string[]")})
        wanted = numbers(data.batches(7, seed=1))
        relay.cut_after(9 * MIB, then=lambda: 9 * MIB)
        assert numbers(data.batches(7, seed=1)) == wanted
        assert relay.cuts >= 2
        turns = numbers(data.batches(7, seed=1, part=(1, 2), interleave=True))
        assert turns == [n for at, n in enumerate(wanted) if at // 7 % 2]
        assert relay.cuts >= 3


def test_in_one_compressed_file_no_record_or_stretch_is_always_passed_over(local, folder):
    data = local.dataset(folder.write_shards([100], gzip.compress), NUMBER)
    assert set(numbers(data.batches(50, seed=1, epochs=30, shard=(0, 3)))) == set(range(100))


def test_earlier_parts_take_the_spare_batches(local, folder):
    data = local.dataset(folder.write_shards([26]))
    assert [len(list(data.batches(1, part=(at, 4)))) for at in range(4)] == [7, 7, 6, 6]


def test_an_iterator_refuses_a_second_waiting_caller_and_loses_nothing(folder):
    folder.write_shards([30])

    async def scenario():
        async with sw.aio.connect() as client:
            batches = (await client.dataset(folder.path, NUMBER)).batches(10)
            first, second = await asyncio.gather(
                anext(batches), anext(batches), return_exceptions=True
            )
            assert isinstance(second, sw.FailedPreconditionError)
            assert numbers([first] + [batch async for batch in batches]) == list(range(30))

    asyncio.run(scenario())
