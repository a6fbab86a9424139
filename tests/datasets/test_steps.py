"""Single steps of episodes, against a plain reference."""

import asyncio
import gzip
import json
import pickle
import struct

import numpy as np
import pytest

import shapewire as sw
from shapewire import aio
from testkit.array_records import array_record
from testkit.episodes import (
    FEATURES,
    WHOLE,
    as_example,
    as_lists,
    as_sequence_example,
    plain_steps,
    random_episodes,
    rows_of,
    write_shards,
)
from testkit.support import SAMPLES, field, varint
from testkit.tfrecords import entry, example, feature, sequence_example, tfrecord

LENGTHS = [5, 0, 1, 12, 40, 0, 3, 9]
EPISODES = random_episodes(LENGTHS)
SHARDS = [EPISODES[:4], [], EPISODES[4:5], EPISODES[5:6], EPISODES[6:]]
WINDOWS = {"frame": [-1, 0], "action": range(16), "done": 0, "id": 0}
ROBOT = SAMPLES / "tfds/rlds_robot"


def random_windows(chance):
    windows = {}
    for name in ["action", *chance.permutation(list(FEATURES))[:5].tolist()]:
        offsets = chance.integers(-45, 45, chance.integers(1, 6)) // chance.integers(1, 20)
        is_bare = chance.random() < 0.3
        windows[name] = 0 if name in WHOLE else int(offsets[0]) if is_bare else offsets.tolist()
    return windows


@pytest.fixture
def data(local, folder):
    return local.dataset(write_shards(folder, SHARDS), FEATURES)


@pytest.mark.parametrize("encode", [as_example, as_sequence_example])
def test_windows_and_masks_equal_a_plain_reference(local, folder, encode):
    data = local.dataset(write_shards(folder, SHARDS, encode), FEATURES)
    chance = np.random.default_rng(1)
    for _ in range(6):
        windows = random_windows(chance)
        steps, wanted = data.steps(windows), plain_steps(EPISODES, windows)
        assert steps.episode_lengths.tolist() == LENGTHS
        assert len(steps) == sum(LENGTHS)
        assert rows_of(steps.batches(16)) == wanted
        chosen = chance.integers(-len(steps), len(steps), 20)
        assert rows_of([steps.take(chosen)]) == [wanted[at] for at in chosen]
        assert as_lists(steps[chosen[0]]) == wanted[chosen[0]]


def test_steps_are_the_same_through_every_way_in(client, folder):
    episodes = [{name: EPISODES[at][name] for name in WINDOWS} for at in (0, 1, 6)]
    source = write_shards(folder, [episodes[:2], episodes[2:]])
    steps = client.dataset(source, {name: FEATURES[name] for name in WINDOWS}).steps(WINDOWS)
    wanted = plain_steps(episodes, WINDOWS)
    assert rows_of(steps.batches(4)) == wanted
    assert as_lists(steps[-2]) == wanted[-2]


def test_a_list_adds_a_size_and_a_mask_and_a_bare_integer_adds_neither(data):
    steps = data.steps({"pose": [0], "action": 1, "goal": 0})
    assert {name: str(own.shape) for name, own in steps.features.items()} == {
        "pose": "f64[1,2,2]",
        "pose_is_pad": "pred[1]",
        "action": "f32[7]",
        "goal": "f32[2]",
        "episode_index": "s64[]",
        "step_index": "s64[]",
    }
    assert steps.take([])["pose"].shape == (0, 1, 2, 2)
    assert steps[0]["pose_is_pad"].dtype == bool
    with pytest.raises(IndexError, match="no step 70 among 70"):
        steps[70]


def test_shards_have_each_step_once_and_resume_exactly(data):
    steps, wanted = data.steps(WINDOWS), plain_steps(EPISODES, WINDOWS)
    seen = []
    for shard in range(3):
        whole = rows_of(steps.batches(4, seed=1, shard=(shard, 3)))
        batches = steps.batches(4, seed=1, shard=(shard, 3))
        first, state = next(batches), json.loads(json.dumps(batches.state()))
        copy = pickle.loads(pickle.dumps(steps))
        assert rows_of([first, *copy.batches(4, seed=1, shard=(shard, 3), state=state)]) == whole
        seen += whole
    assert seen != wanted
    assert sorted(seen, key=lambda row: (row["episode_index"], row["step_index"])) == wanted


def test_steps_are_shuffled_just_as_that_many_records_are(local, folder):
    folder.write(
        "episodes", tfrecord(example(n=[*range(at, at + 50)]) for at in range(0, 5000, 50))
    )
    folder.write("records", tfrecord(example(n=[n]) for n in range(5000)))
    steps = local.dataset(folder.path / "episodes", {"n": sw.Feature("s64[?]")}).steps({"n": 0})
    records = local.dataset(folder.path / "records", {"n": sw.Feature("s64[]")})
    order, wanted = (next(data.batches(5000, seed=3))["n"].tolist() for data in (steps, records))
    assert order == wanted != sorted(wanted)


def test_a_state_is_only_for_the_same_steps(local, folder):
    folder.write("ones", tfrecord(example(n=[n]) for n in range(6)))
    data = local.dataset(folder.source, {"n": sw.Feature("s64[?]")})
    steps = data.steps({"n": 0})
    for saved, other, cause in [
        (steps, data, "it was of steps, and is now of records"),
        (data, steps, "it was of records, and is now of steps"),
        (steps, data.steps({"n": [0]}), "the steps have other windows"),
    ]:
        assert repr(saved) != repr(other)
        with pytest.raises(sw.InvalidArgumentError, match=cause):
            other.batches(2, state=saved.batches(2).state())


@pytest.mark.parametrize("split", ["train", "train[1:5]+val"])
def test_an_rlds_folder_gives_the_rows_of_its_episodes(local, split):
    data = local.dataset(ROBOT, split=split)
    whole = [name for name in data.features if not name.startswith("steps/")]
    windows = dict.fromkeys(data.features, (-2, 0, 1)) | dict.fromkeys(whole, 0)
    for episodes, steps in [
        (data, data.steps(windows)),
        (data.decode(), data.decode().steps(windows)),
        (data.decode(), pickle.loads(pickle.dumps(data.steps(windows).decode()))),
    ]:
        wanted = plain_steps(list(episodes), windows, "steps/action", whole)
        assert wanted
        assert rows_of(steps.batches(4)) == wanted


def test_a_random_crop_is_the_steps_own_whatever_the_batches(local):
    name = "steps/observation/image"
    steps = local.dataset(ROBOT, split="train").steps({name: [0, 0]})
    cropped = steps.decode({name: sw.Image((4, 4), fit="random_crop", flip=True)})
    rows = rows_of(cropped.batches(5, seed=1))
    assert rows == rows_of(cropped.batches(2, seed=1))
    assert all(row[name][0] == row[name][1] for row in rows)


def test_rows_of_free_sizes(local, folder):
    lists = [[[1, 2], [], [3]], [[4]]]
    folder.write("a", tfrecord(sequence_example({"tags": [7, 8]}, seen=own) for own in lists))
    features = {"seen": sw.Feature("s64[?,?]", sequence=True), "tags": sw.Feature("s64[?]")}
    data = local.dataset(folder.source, features)
    episodes = [{"seen": own, "tags": [7, 8]} for own in lists]
    for windows in [{"seen": 0, "tags": 0}, {"seen": [0, 1]}]:
        wanted = plain_steps(episodes, windows, "seen", ["tags"])
        assert rows_of(data.steps(windows).batches(3)) == wanted


def test_rows_whose_shapes_are_stored_beside_them(local, folder):
    rows = [np.arange(6, dtype="u1").reshape(2, 3), np.ones((1, 2), "u1")]
    stored = {"m/shape": [2, 3, 1, 2], "m/value": [row.tobytes() for row in rows]}
    folder.write("a", tfrecord([example(**stored)]))
    data = local.dataset(folder.source, {"m": sw.Feature("u8[?,?,?]", "raw_with_shape")})
    for windows in [{"m": 0}, {"m": [0]}, {"m": [1, 0]}]:
        wanted = plain_steps([{"m": [row.tolist() for row in rows]}], windows, "m")
        assert rows_of(data.steps(windows).batches(3)) == wanted


def test_numbers_need_not_be_packed_and_the_last_of_two_keys_wins(local, folder):
    unpacked = field(3, b"".join(b"\x08" + varint(n) for n in range(200, 206)))
    halves = field(2, field(1, struct.pack("<f", 0)) + field(1, struct.pack("<5f", 1, 2, 3, 4, 5)))
    record = field(1, entry("n", feature([9])) + entry("n", unpacked) + entry("x", halves))
    folder.write("a", tfrecord([record]))
    data = local.dataset(folder.source, {"n": sw.Feature("s16[?,2]"), "x": sw.Feature("f32[?,2]")})
    episode = {"n": np.arange(200, 206).reshape(3, 2), "x": np.arange(6.0).reshape(3, 2)}
    windows = {"n": [1, -1], "x": 0}
    assert rows_of(data.steps(windows).batches(3)) == plain_steps([episode], windows, "n")


def test_a_feature_of_the_whole_episode_must_be_there_or_have_a_default(local, folder):
    folder.write("a", tfrecord([example(n=[1])]))
    features = {"n": sw.Feature("s64[?]"), "a": sw.Feature("s64[]", default=4), "b": FEATURES["id"]}
    data = local.dataset(folder.source, features)
    assert data.steps({"a": np.array(0)})[0]["a"] == 4
    with pytest.raises(sw.InvalidArgumentError, match=r"'b' is missing and has no default$"):
        data.steps({"b": 0})


def test_only_empty_episodes_have_no_steps(local, folder):
    steps = local.dataset(write_shards(folder, [EPISODES[1:2]]), FEATURES).steps(WINDOWS)
    assert (len(steps), list(steps.batches(2, seed=1))) == (0, [])


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (example(a=[1, 2, 3, 4], b=[1.0]), "'a' has 2 steps as s64\\[\\?,2\\], and 'b' has 1 "),
        (example(a=[1, 2, 3], b=[1.0]), "a list of 3 does not make rows of s64"),
        (example(a=[1, 2], b=[1]), "wanted float_list for f32\\[\\?\\], but got int64_list"),
        (example(a=[1, 2]), "feature 'b' is missing"),
        (b"\xff", "the record is not a tf.train.Example"),
    ],
    ids=["lengths", "width", "kind", "missing", "not an example"],
)
def test_an_episode_with_no_one_length_is_an_error(local, folder, second, cause):
    folder.write("a", tfrecord([example(a=[1, 2], b=[1.0]), second]))
    data = local.dataset(folder.source, {"a": sw.Feature("s64[?,2]"), "b": sw.Feature("f32[?]")})
    with pytest.raises(sw.InvalidArgumentError, match=f"record 1 at offset .*{cause}"):
        data.steps({"a": 0})


@pytest.mark.parametrize(
    ("windows", "cause"),
    [
        ({}, "wanted a dict of features"),
        (["action"], "wanted a dict of features"),
        ({"acton": 0}, "no feature 'acton'"),
        ({"id": [0]}, "'id': it is of the whole episode"),
        ({"goal": 1}, "'goal': it is of the whole episode"),
        ({"action": []}, "from 1 to 65536 offsets, but got 0"),
        ({"action": range(1 << 30)}, "from 1 to 65536 offsets"),
        ({"action": [0.5]}, "an offset must be a whole number"),
        ({"action": "0"}, "wanted an offset or a list"),
    ],
)
def test_bad_windows_are_refused(data, windows, cause):
    with pytest.raises(sw.InvalidArgumentError, match=cause):
        data.steps(windows)


def test_what_has_no_steps_says_so(local, folder, data):
    for source, windows, cause in [
        (data.steps(WINDOWS), WINDOWS, "steps already"),
        (local.dataset(folder.source), WINDOWS, "raw records have no steps"),
        (local.dataset(folder.source, {"id": FEATURES["id"]}), {"id": 0}, "none of these features"),
        (
            local.dataset(folder.source, {"step_index": sw.Feature("s64[?]")}),
            {"step_index": 0},
            "its own 'step_index'",
        ),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match=cause):
            source.steps(windows)
    assert not hasattr(data, "episode_lengths")


@pytest.mark.parametrize("pack", [lambda r: gzip.compress(tfrecord(r)), array_record])
def test_compressed_files_are_refused_with_the_way_on(local, folder, pack):
    folder.write("a", pack([as_example(EPISODES[0])]))
    with pytest.raises(sw.FailedPreconditionError, match=r"compressed.*shapewire convert"):
        local.dataset(folder.source, FEATURES).steps(WINDOWS)


def test_steps_in_asyncio(folder):
    write_shards(folder, SHARDS)

    async def read():
        async with aio.connect() as client:
            steps = await (await client.dataset(folder.path, FEATURES)).steps(WINDOWS)
            return as_lists(await steps[7])

    assert asyncio.run(read()) == plain_steps(EPISODES, WINDOWS)[7]
