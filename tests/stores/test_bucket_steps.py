"""What steps ask of a bucket."""

import random

import shapewire as sw
from testkit.episodes import plain_steps, rows_of
from testkit.tfrecords import example, tfrecord

FEATURES = {"frame": sw.Feature("string[?]"), "action": sw.Feature("s64[?]")}


def test_indexing_downloads_each_byte_once_and_a_step_only_its_values(own, s3, gateway):
    chance = random.Random(0)
    episodes = [
        {"frame": [chance.randbytes(100_000) for _ in range(8)], "action": [*range(n, n + 8)]}
        for n in range(4)
    ]
    files = [tfrecord(example(**one) for one in half) for half in (episodes[:2], episodes[2:])]
    data = own.dataset([s3.put(f"steps/{n}", file) for n, file in enumerate(files)], FEATURES)
    gateway.requests.clear()
    windows = {"frame": [-3, 0], "action": range(4)}
    steps, wanted = data.steps(windows), plain_steps(episodes, windows)
    assert gateway.bytes_asked < 1.01 * sum(map(len, files))

    gateway.requests.clear()
    assert rows_of([steps.take([13])]) == [wanted[13]]
    assert 200_000 < gateway.bytes_asked < 201_000
    gateway.requests.clear()
    assert rows_of(data.steps({"action": 0}).batches(32)) == plain_steps(episodes, {"action": 0})
    assert gateway.bytes_asked < 1000
    assert rows_of(steps.batches(5)) == wanted
    assert rows_of([steps.take(range(31, -1, -1))]) == wanted[::-1]
