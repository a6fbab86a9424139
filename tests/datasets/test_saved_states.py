"""A state that a release saved means the same order in every later one.

Each file in `tests/data/states` was recorded by the code of its format. Never record one again.
"""

import gzip
import hashlib
import itertools
import json

import numpy as np
import pytest

from shapewire._wire.shards import Shard
from shapewire_server.native import _loops
from shapewire_server.records.items.orders import Epoch
from shapewire_server.runtime.allowance import Allowance, Unmetered
from testkit.datasets_on_disk import NUMBER, numbers
from testkit.support import DATA

PINNED = json.loads((DATA / "states" / "1.json").read_text())
PACKS = {"plain": bytes, "gzip": lambda data: gzip.compress(data, 0, mtime=0)}
SETTINGS = {"batch_size": 4, "seed": 2026, "epochs": 3, "shard": (1, 2)}


@pytest.mark.parametrize("kind", PACKS)
def test_a_pinned_state_gives_its_pinned_order(client, folder, kind):
    data = client.dataset(folder.write_shards([13, 5, 21], PACKS[kind]), NUMBER)
    assert numbers(data.batches(**SETTINGS, state=PINNED[kind]["state"])) == PINNED[kind]["order"]


@pytest.mark.parametrize("kind", PACKS)
@pytest.mark.parametrize("name", ["1-first-shard", "2"])
def test_states_of_each_format_go_on_as_they_did(client, folder, name, kind):
    """In format 1, the first shard has no spare record, and so a batch may have just one."""
    data = client.dataset(folder.write_shards([13, 5, 21], PACKS[kind]), NUMBER)
    for case in json.loads((DATA / "states" / f"{name}.json").read_text())[kind]:
        batches = data.batches(**case["settings"], state=case["state"])
        first = next(batches)
        rest = data.batches(**case["settings"], state=batches.state())
        assert [batch["n"].tolist() for batch in (first, *rest)] == case["batches"]


@pytest.mark.parametrize("kind", PACKS)
def test_a_spare_record_comes_after_the_order_of_format_1(client, folder, kind):
    data = client.dataset(folder.write_shards([13, 5, 21], PACKS[kind]), NUMBER)
    before = json.loads((DATA / "states" / "1-first-shard.json").read_text())[kind][0]
    last_epoch = [n for batch in before["batches"] for n in batch][-19:]
    order = numbers(data.batches(4, 2026, range(2, 3), shard=(0, 2)))
    (spare,) = set(range(39)) - {*last_epoch, *PINNED[kind]["order"][-19:]}
    assert order == [*last_epoch, spare]


def test_what_grain_knows_the_data_by_stays(local, folder):
    assert (
        repr(local.dataset(folder.write_shards([13, 5, 21])))
        == "<Dataset cabf01636986fcc7 of 39 records>"
    )


class LargeData:
    """Stands in for 40 files of 1 GB, where the sizes of blocks and strata show."""

    def __init__(self, kind):
        self.count = 40 * 100_003
        self.bounds, self.has_compressed = np.arange(41) * 100_003, kind == "gzip"
        self.allowance = Allowance(0, Unmetered())
        self.stored_bytes = self.count * 10_000

    def has_large_chunks(self):
        yield from ()
        return False

    def offsets(self, excerpt, start, stop):
        yield from ()
        return (np.arange(start, stop + 1) - excerpt * 100_003) * 10_000


def digest_of_large_order(kind):
    blocks = Epoch(LargeData(kind), 7, 1, Shard(2, 3)).blocks(900_000, 1_000_000)
    order = np.concatenate([block.numbers[block.order] for block in blocks])
    return hashlib.sha256(order.astype("<i8")).hexdigest()


@pytest.mark.parametrize("kind", PACKS)
def test_the_order_of_large_data_is_pinned_too(kind):
    assert digest_of_large_order(kind) == PINNED[kind]["large"]


def test_the_permutation_is_fisher_and_yatess_by_splitmix64():
    # SplitMix64's well-known first outputs for the seed below.
    draws = [6457827717110365317, 3203168211198807973, 9817491932198370423, 4593380528125082431]
    wanted, items = list(range(5)), np.arange(5)
    for count, draw in zip(itertools.count(5, -1), draws):
        chosen = draw * count >> 64
        wanted[count - 1], wanted[chosen] = wanted[chosen], wanted[count - 1]
    _loops.permute(1234567, items)
    assert items.tolist() == wanted
