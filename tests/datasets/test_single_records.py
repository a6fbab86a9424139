"""With no address, `data[i]` makes no call. It must still give just what a call does."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapewire as sw
from testkit.array_records import array_record
from testkit.datasets_on_disk import NUMBER
from testkit.support import SAMPLES
from testkit.tfrecords import example, tfrecord

CONTAINERS = {
    "tfrecord": tfrecord,
    "zstd": array_record,
    "uncompressed": lambda records: array_record(records, compression=None),
}


def described(value):
    if isinstance(value, sw.Ragged):
        return "lists", value.tolist()
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes(), value.flags.writeable
    return type(value), getattr(value, "shape", None), copy.copy(value)


def without_calls(monkeypatch):
    monkeypatch.delattr(sw.aio.Dataset, "take")


@pytest.mark.parametrize("decodes", [False, True])
@pytest.mark.parametrize("name", ["zoo", "rlds_robot", "pictures", "detect_array_record"])
def test_every_kind_of_feature_is_as_a_call_gives_it(local, monkeypatch, name, decodes):
    data = local.dataset(SAMPLES / "tfds" / name, split="all")
    data = data.decode() if decodes else data
    wanted = data.__getitems__(range(len(data)))
    without_calls(monkeypatch)
    for at, record in enumerate(wanted):
        got = {key: described(value) for key, value in data[at - len(data)].items()}
        assert got == {key: described(value) for key, value in record.items()}


@pytest.mark.parametrize("container", CONTAINERS)
def test_threads_get_the_right_records(local, tmp_path, monkeypatch, container):
    records = [b"", *(bytes([n]) * 997 * n for n in range(1, 60))]
    for shard, own in enumerate([records[:7], [], records[7:]]):
        (tmp_path / f"shard-{shard}").write_bytes(CONTAINERS[container](own))
    data = local.dataset(tmp_path)
    without_calls(monkeypatch)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(data.__getitem__, np.arange(60))) == records


@pytest.mark.parametrize("container", ["tfrecord", "uncompressed"])
def test_damage_and_change_are_worded_as_a_call_words_them(local, tmp_path, container):
    content = CONTAINERS[container]([example(n=[n], pad=[b"record %d" % n]) for n in range(3)])
    (path := tmp_path / "shard").write_bytes(content.replace(b"record 1", b"Record 1"))
    data = local.dataset(path, NUMBER)
    assert data[0] == {"n": 0}
    with pytest.raises(sw.DataLossError, match=r"shard', record 1 at offset \d+: the "):
        data[1]
    with pytest.raises(sw.InvalidArgumentError, match=r"record 2 at .* 'other' is missing"):
        local.dataset(path, {"other": sw.Feature("s64[]")})[2]
    (tmp_path / "new").write_bytes(content)
    (tmp_path / "new").replace(path)
    with pytest.raises(sw.DataLossError, match="changed while it was being read"):
        data[0]


def test_a_used_data_set_still_pickles_and_ends_with_its_client(tmp_path):
    (tmp_path / "shard").write_bytes(tfrecord([b"a"]))
    with sw.connect() as client:
        data = client.dataset(tmp_path)
        assert (data[0], pickle.loads(pickle.dumps(data))[0]) == (b"a", b"a")
    with pytest.raises(sw.FailedPreconditionError, match="closed"):
        data[0]
