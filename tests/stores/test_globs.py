"""A glob or a folder gives all of its files or an error, wherever the files are."""

import os
from pathlib import Path

import pytest

import shapewire as sw
from testkit.support import in_process, run_cli
from testkit.tfrecords import flat, tfrecord

TREE = ["a.rec", "x/b.rec", "x/y/c.rec", "x/y/d.other", ".hidden/e.rec"]


def write(folder, names):
    """Each file's one record is its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(tfrecord([name.encode()]))


def names_in(batches):
    return [record.decode() for record in flat(batches)]


@pytest.fixture
def top(data_root, tmp_path):
    (data_root / tmp_path.name).mkdir()
    return data_root / tmp_path.name


@pytest.fixture(params=["path", "upload", "data-set", "root", "own-root", "bucket", "bucket-root"])
def read(request, top, local, remote, s3):
    """Gives the records of a pattern below `top`, by each way of finding files."""

    def from_bucket_root(pattern):
        with in_process("--data-root", s3.put_folder(f"globs/{top.name}", top)) as client:
            return list(client.read_records(sw.ServerFile(pattern)))

    way = {
        "path": lambda pattern: local.read_records(f"{top}/{pattern}"),
        "upload": lambda pattern: remote.read_records(f"{top}/{pattern}"),
        "data-set": lambda pattern: local.dataset(f"{top}/{pattern}").batches(9),
        "root": lambda pattern: remote.read_records(sw.ServerFile(f"{top.name}/{pattern}")),
        "own-root": lambda pattern: local.read_records(sw.ServerFile(f"{top.name}/{pattern}")),
        "bucket": lambda pattern: local.read_records(
            f"{s3.put_folder(f'globs/{top.name}', top)}/{pattern}"
        ),
        "bucket-root": from_bucket_root,
    }[request.param]
    return lambda pattern: names_in(way(pattern))


def test_two_stars_reach_every_depth(read, top):
    write(top, TREE)
    assert read("**/*.rec") == read("**/**/*.rec") == TREE[:3]
    assert read("**") == read("**/[!_.]*") == TREE[:4]
    assert read("x/**/c.rec") == ["x/y/c.rec"]
    with pytest.raises(sw.InvalidArgumentError, match="must stand alone"):
        read("**.rec")


def test_subfolders_of_files_are_not_passed_over(read, top):
    write(top, ["d/a.rec", "d/sub/deep/b.rec", "e/a.rec", "e/b.rec/part-0"])
    for pattern in ("d", "d/*", "e/*.rec", "**/*.rec"):
        with pytest.raises(sw.InvalidArgumentError, match=r"subfolder .*/\*\*/\[!_\.\]\*'"):
            read(pattern)
    assert read("d/*.rec") == ["d/a.rec"]
    assert read("d/**/[!_.]*") == ["d/a.rec", "d/sub/deep/b.rec"]


def test_subfolders_with_no_visible_file_are_passed_over(read, top):
    write(top, ["a", "_logs/b", ".git/c", "done/_SUCCESS", "lost+found/d"])
    assert read(".") == ["a"]


def test_a_gap_in_a_set_is_refused_if_the_pattern_covers_the_set(read, top):
    write(top, names := ["s/t-00000-of-00003.gz", "s/t-00002-of-00003.gz"])
    for pattern in ("s", "s/t-*", "s/t-?????-of-00003.gz", "**/t-0000[0-2]*"):
        with pytest.raises(
            sw.NotFoundError, match=r"'t-00001-of-00003\.gz' is missing.*2 of the 3"
        ):
            read(pattern)
    assert read("s/t-0000[02]-*") == names
    assert read(names[1]) == names[1:]


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        pytest.param(["t-00001-of-00002", "t-00002-of-00002"], None, id="from-one"),
        pytest.param(["t-0-of-2-af", "t-1-of-2-9c"], None, id="hashed-endings"),
        pytest.param(["t-00001-of-00003", "t-00003-of-00003"], "t-00002-of-00003", id="gap-from-1"),
        pytest.param(["t-00000-of-00002"], "t-00001-of-00002", id="last"),
        pytest.param(["a-0-of-1", "b-1-of-2"], "b-0-of-2", id="second-set"),
        pytest.param(["t-0-of-2.a", "t-0-of-2.b", "t-1-of-2.a"], "t-1-of-2.b", id="two-endings"),
    ],
)
def test_each_set_is_judged_by_itself(local, top, names, missing):
    write(top, names)
    if missing:
        with pytest.raises(sw.NotFoundError, match=missing):
            local.list_files(top)
    else:
        assert names_in(local.read_records(top)) == names
    assert names_in(local.read_records([top / name for name in names])) == names


def test_two_stars_follow_links_and_read_each_folder_once(client, top):
    write(top, ["in/v2/a", "beside/b"])
    links = {"latest": "v2", "v2/loop": "..", "more": "../beside", "more-again": "../beside"}
    for name, target in links.items():
        (top / "in" / name).symlink_to(target)
    files = client.list_files(sw.ServerFile(f"{top.name}/in/**"))
    assert [file.source.path for file in files] == [
        f"{top.name}/in/{n}" for n in ("more/b", "v2/a")
    ]
    assert names_in(client.read_records(top / "in" / "**")) == ["beside/b", "in/v2/a"]


def test_two_stars_stop_at_the_data_roots_fence(client, top, tmp_path):
    write(top, ["a"])
    write(tmp_path, ["secret-name"])
    (top / "out").symlink_to(tmp_path)
    for pattern in ("**", "**/a", "*"):
        with pytest.raises(sw.PermissionDeniedError, match="/out' leads outside"):
            client.list_files(sw.ServerFile(f"{top.name}/{pattern}"))


def test_a_folder_that_cannot_be_listed_is_not_passed_over(local, top, monkeypatch):
    def scandir(path, real=os.scandir):
        """Permissions would not stop root, as whom tests may run."""
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied")
        return real(path)

    write(top, ["open/a", "closed/a"])
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(sw.PermissionDeniedError, match="closed"):
        local.list_files(top / "*" / "a")


def test_the_commands_follow_the_same_rules(top):
    write(top, [*TREE, "t-00000-of-00002"])
    assert run_cli("index", top / "**" / "*.rec").stdout == b"records: 3\n"
    for source, words in [(top, b"subfolder"), (top / "t-*", b"is missing")]:
        for command in (["inspect", source], ["convert", source, top / "out.tfrecord"]):
            done = run_cli(*command)
            assert done.returncode
            assert words in done.stderr


@pytest.mark.parametrize("name", ["a\u3000b", "a\u00a0b", "end\u3000"])
def test_a_key_may_have_any_kind_of_space(own, s3, tmp_path, name):
    url = s3.put(f"{tmp_path.name}/{name}", tfrecord([b"r"]))
    for source in (url, f"s3://data/{tmp_path.name}/*"):
        assert next(own.read_records(source)).tolist() == [b"r"]
