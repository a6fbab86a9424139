"""Reads of steps, which are checked against the whole episodes. See `reads.py`."""

import shapewire as sw
from testkit import episodes
from testkit.tfrecords import tfrecord

WINDOWS = {"id": 0, "frame": [-1, 0], "action": range(4), "tokens": 0, "pose": [1]}
EPISODES = episodes.random_episodes([9, 1, 30, 14, 22, 5, 17, 12])
STEPS = episodes.plain_steps(EPISODES, WINDOWS)


def write_files(folder):
    (folder / "episodes").mkdir()
    for shard, encode in enumerate([episodes.as_example, episodes.as_sequence_example] * 2):
        own = EPISODES[2 * shard : 2 * shard + 2]
        (folder / "episodes" / str(shard)).write_bytes(tfrecord(map(encode, own)))


def _steps(client):
    return client.dataset(sw.ServerFile("episodes"), episodes.FEATURES).steps(WINDOWS)


def shuffled_steps(client, chance):
    batches = _steps(client).batches(chance.randint(8, 64), seed=chance.getrandbits(64))
    rows = episodes.rows_of(batches)
    assert rows != sorted(rows, key=lambda row: (row["episode_index"], row["step_index"])) == STEPS


def taken_steps(client, chance):
    steps, chosen = _steps(client), chance.choices(range(len(STEPS)), k=chance.randint(1, 100))
    assert episodes.rows_of([steps.take(chosen)]) == [STEPS[at] for at in chosen]
    assert episodes.as_lists(steps[chosen[0]]) == STEPS[chosen[0]]


READS = [shuffled_steps, taken_steps]
