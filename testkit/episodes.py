"""Random episodes, and their steps worked out plainly."""

import zlib

import numpy as np

import shapewire as sw
from testkit.tfrecords import example, sequence_example, tfrecord

FEATURES = {
    "id": sw.Feature("s32[]"),
    "goal": sw.Feature("f32[2]"),
    "frame": sw.Feature("string[?]"),
    "words": sw.Feature("string[?,2]"),
    "action": sw.Feature("f32[?,7]"),
    "tokens": sw.Feature("s64[?,3,100]"),
    "done": sw.Feature("pred[?]"),
    "pose": sw.Feature("f64[?,2,2]", "raw", "ZLIB"),
}
WHOLE = ("id", "goal")


def random_episode(chance, number, length):
    def strings(*shape):
        values = [chance.bytes(chance.integers(300)) for _ in range(np.prod(shape))]
        return np.array(values, object).reshape(shape)

    tokens = chance.integers(-(1 << 63), 1 << 63, (length, 3, 100))
    return {
        "id": np.int32(number),
        "goal": chance.random(2, np.float32),
        "frame": strings(length),
        "words": strings(length, 2),
        "action": chance.random((length, 7), np.float32),
        "tokens": tokens >> chance.integers(64, size=tokens.shape),  # Varints of every length.
        "done": chance.random(length) < 0.5,
        "pose": chance.random((length, 2, 2)),
    }


def random_episodes(lengths, seed=0):
    chance = np.random.default_rng(seed)
    return [random_episode(chance, number, length) for number, length in enumerate(lengths)]


def _stored(name, rows):
    if name == "pose":
        return [zlib.compress(row.tobytes()) for row in rows]
    values = np.ravel(rows).tolist()
    return [value % (1 << 64) if isinstance(value, int) else value for value in values]


def as_example(episode):
    return example(**{name: _stored(name, rows) for name, rows in episode.items()})


def as_sequence_example(episode):
    lists = {
        name: [_stored(name, rows[at : at + 1]) for at in range(len(rows))]
        for name, rows in episode.items()
        if name not in WHOLE
    }
    return sequence_example({name: _stored(name, episode[name]) for name in WHOLE}, **lists)


def write_shards(folder, shards, encode=as_example):
    for number, episodes in enumerate(shards):
        folder.write(f"shard-{number}", tfrecord(map(encode, episodes)))
    return folder.source


def plain_steps(episodes, windows, counted="action", whole=WHOLE):
    """Returns each step of some episodes, as a dict of lists."""
    steps = []
    for number, episode in enumerate(episodes):
        length, lists = len(episode[counted]), as_lists(episode)
        for at in range(length):
            step = {}
            for name, offsets in windows.items():
                rows = lists[name]
                if name in whole:
                    step[name] = rows
                elif isinstance(offsets, int):
                    step[name] = rows[min(max(at + offsets, 0), length - 1)]
                else:
                    step[name] = [rows[min(max(at + by, 0), length - 1)] for by in offsets]
                    step[f"{name}_is_pad"] = [not 0 <= at + by < length for by in offsets]
            steps.append(step | {"episode_index": number, "step_index": at})
    return steps


def as_lists(value):
    if isinstance(value, dict):
        return {name: as_lists(own) for name, own in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def rows_of(batches):
    """Returns each item of some batches, as a dict of lists."""
    columns = map(as_lists, batches)
    return [
        dict(zip(c, row, strict=True)) for c in columns for row in zip(*c.values(), strict=True)
    ]
