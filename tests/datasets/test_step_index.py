"""The index of steps: its cache, and the checks that it makes possible."""

import os
import shutil
import zlib

import pytest

import shapewire as sw
from shapewire_server.records.steps import series
from shapewire_server.records.steps.index import save_steps
from shapewire_server.storage.local import OwnFiles
from testkit.episodes import FEATURES, plain_steps, random_episodes, rows_of, write_shards
from testkit.support import in_process, run_cli
from testkit.tfrecords import example, tfrecord

EPISODES = random_episodes([6, 0, 4, 7])
WINDOWS = {"frame": [-1, 0], "action": range(3)}
WANTED = plain_steps(EPISODES, WINDOWS)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def source(folder):
    write_shards(folder, [EPISODES[:3], EPISODES[3:]])
    return folder.path


@pytest.fixture
def built(monkeypatch):
    """The names of the files whose steps have been indexed."""
    names, build = [], series.build_steps

    def counting(container, file, *rest):
        names.append(os.path.basename(file.name))
        return build(container, file, *rest)

    monkeypatch.setattr(series, "build_steps", counting)
    return names


def read(source, cache, windows=WINDOWS):
    with in_process("--cache-dir", cache) as client:
        return rows_of(client.dataset(source, FEATURES).steps(windows).batches(5))


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def test_one_index_from_the_command_serves_any_windows(source, cache, built):
    done = run_cli("index", "--steps", source, env=os.environ | {"SHAPEWIRE_CACHE_DIR": str(cache)})
    assert done.stdout == b"records: 4\n"
    assert read(source, cache) == WANTED
    assert read(source, cache, {"pose": 1}) == plain_steps(EPISODES, {"pose": 1})
    assert built == []


def test_a_copy_of_the_cache_serves_a_copy_of_the_files(source, cache, tmp_path, built):
    read(source, cache)
    copies = [shutil.copytree(own, tmp_path / "node" / own.name) for own in (source, cache)]
    assert read(*copies) == WANTED
    assert len(built) == 2


@pytest.mark.parametrize("at", [0, 500, -70, -30, -1])
def test_a_damaged_index_is_made_again(source, cache, built, at):
    read(source, cache)
    flip(next(cache.glob("*.steps")), at)
    assert read(source, cache) == WANTED
    assert len(built) == 3


def test_the_cache_may_be_cleared_in_the_middle_of_a_read(source, cache):
    with in_process("--cache-dir", cache) as client:
        steps = client.dataset(source, FEATURES).steps(WINDOWS)
        assert len([path.unlink() for path in cache.glob("*.steps")]) == 2
        assert rows_of(steps.batches(5)) == WANTED


def test_a_cache_that_cannot_be_written_is_done_without(source, cache, built):
    cache.write_text("a file")
    assert read(source, cache) == WANTED
    assert len(built) == 2


def test_a_damaged_episode_is_found_while_indexing(source, cache):
    flip(source / "shard-1", 100)
    with pytest.raises(sw.DataLossError, match=r"shard-1', record 0 at offset 0: the checksum"):
        read(source, cache)


def test_a_file_that_changes_later_is_an_error(source, cache):
    with in_process("--cache-dir", cache) as client:
        steps = client.dataset(source, FEATURES).steps(WINDOWS)
        (source / "shard-1").write_bytes(b"")
        with pytest.raises(sw.DataLossError, match="shard-1"):
            steps[-1]


def test_a_value_that_rots_after_indexing_fails_only_the_steps_that_have_it(
    source, cache, tmp_path, monkeypatch
):
    indexes = {}
    monkeypatch.setattr(series, "save_steps", lambda _, file, own: indexes.update({file.name: own}))
    read(source, tmp_path / "other")
    monkeypatch.undo()
    path = source / "shard-1"
    flip(path, path.read_bytes().index(EPISODES[3]["frame"][2]))
    save_steps(cache, OwnFiles().open(str(path)), indexes[str(path)])  # As if it had not changed.

    with in_process("--cache-dir", cache) as client:
        data, reports = client.dataset(source, FEATURES), []
        steps = data.steps(WINDOWS)
        with pytest.raises(
            sw.DataLossError, match=r"record 0 .*step 2: feature 'frame': the check"
        ):
            steps[12]
        kept = rows_of(steps.batches(5, skip_damaged=True, on_skip=reports.append))
        assert (kept, len(reports)) == (WANTED[:12] + WANTED[14:], 2)
    assert read(source, cache, {"action": 0}) == plain_steps(EPISODES, {"action": 0})


def test_an_epoch_far_larger_than_the_memory_is_read(folder, cache):
    frames = [bytes([n]) * 100_000 for n in range(20)]
    folder.write("a", tfrecord([example(frame=frames)] * 2))
    with in_process("--cache-dir", cache, "--memory-bytes", "32MiB") as client:
        data = client.dataset(folder.path, {"frame": sw.Feature("string[?]")})
        seen = 0
        for batch in data.steps({"frame": [0] * 30}).batches(1, seed=0):
            assert batch["frame"].tolist() == [[frames[batch["step_index"][0]]] * 30]
            seen += 1
    assert seen == 40


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda body: body[:-3], id="part-of-an-offset"),
        pytest.param(lambda body: body[:-8], id="a-record-short"),
        pytest.param(lambda body: body + body[-8:], id="a-record-with-no-framing"),
    ],
)
def test_a_right_checksum_does_not_vouch_for_an_index_of_records(source, cache, change):
    read(source, cache)
    for path in cache.glob("*.index"):
        body = change(path.read_bytes()[:-8])
        path.write_bytes(body + zlib.crc32(body).to_bytes(8, "little"))
    assert read(source, cache) == WANTED
