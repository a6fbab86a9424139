"""An index that was built once serves other machines, and never a file that has changed."""

import gzip
import os
import shutil
import socket
import stat
import time

import pytest

import shapewire as sw
from shapewire_server.records.items import claims
from testkit.support import MIB, in_process, wait_until
from testkit.tfrecords import tfrecord

TIME = 1_700_000_000_123_456_789


def versions(padding):
    """Two lists of records whose files have one size, and differ only just past the first page."""
    return [[bytes(10_000), *own, bytes(padding)] for own in ([b"x" * 48] * 2, [b"y" * 16] * 4)]


def write(path, records, modified=TIME, pack=bytes):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pack(tfrecord(records)))
    os.utime(path, ns=(modified, modified))
    return path


def read(path, cache):
    """Reads as a new process would."""
    with in_process("--cache-dir", cache) as client:
        return [record for batch in client.dataset(path).batches(8) for record in batch.tolist()]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_copied_cache_serves_a_copied_folder(tmp_path, builds, pack):
    records, _ = versions(MIB)
    read(write(tmp_path / "one" / "file", records, pack=pack), tmp_path / "one" / "cache")
    copy = shutil.copytree(tmp_path / "one", tmp_path / "two")
    assert (read(copy / "file", copy / "cache"), builds) == (records, ["file"])


def test_another_machine_may_have_its_copy_at_the_same_path(tmp_path, builds, monkeypatch):
    records, _ = versions(MIB)
    read(path := write(tmp_path / "file", records), tmp_path / "cache")
    os.replace(shutil.copy2(path, tmp_path / "copy"), path)
    monkeypatch.setattr(socket, "gethostname", lambda: "another")
    assert (read(path, tmp_path / "cache"), builds) == (records, ["file"])


def test_a_shared_folder_may_be_at_another_path(tmp_path, builds):
    records, _ = versions(MIB)
    read(write(tmp_path / "one" / "file", records, 10**9), tmp_path / "cache")
    moved = (tmp_path / "one").rename(tmp_path / "two")
    assert (read(moved / "file", tmp_path / "cache"), builds) == (records, ["file"])


@pytest.mark.parametrize(
    ("padding", "times"),
    [
        pytest.param(MIB, (TIME, TIME + 1000), id="another-time"),
        pytest.param(MIB, (10**9, 10**9), id="an-archive's-time"),
        pytest.param(10_000, (TIME, TIME), id="other-samples"),
    ],
)
def test_a_file_that_only_resembles_another_gets_its_own_index(tmp_path, padding, times):
    for folder, records, modified in zip("ab", versions(padding), times, strict=True):
        path = write(tmp_path / folder / "file", records, modified)
        assert read(path, tmp_path / "cache") == records


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_rewrite_whose_time_was_set_back_is_no_copy(tmp_path, monkeypatch, is_in_place):
    old, new = versions(MIB)
    read(path := write(tmp_path / "file", old), tmp_path / "cache")
    if is_in_place:  # Another machine can tell that too.
        monkeypatch.setattr(socket, "gethostname", lambda: "another")
        changed = path.stat().st_ctime_ns
        wait_until(lambda: write(path, new).stat().st_ctime_ns != changed)
    else:
        write(tmp_path / "new", new).replace(path)
    assert read(path, tmp_path / "cache") == new


def test_the_umask_says_who_may_read_the_cache(tmp_path):
    earlier = os.umask(0o027)
    try:
        read(write(tmp_path / "file", [b"a"]), cache := tmp_path / "cache")
    finally:
        os.umask(earlier)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.iterdir())]
    assert modes == [0o750, 0o640]


def test_a_claim_has_one_holder_until_it_is_released_or_left(tmp_path):
    first, second, third = (claims.Claim(tmp_path / "claim") for _ in range(3))
    assert [first.take(), second.take()] == [True, False]
    first.release()
    assert [second.take(), third.take()] == [True, False]
    os.utime(tmp_path / "claim", (time.time() - 60,) * 2)
    assert [third.take(), first.take()] == [True, False]


def test_where_nothing_can_be_claimed_nobody_waits(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("nowhere")
    assert all(claims.Claim(tmp_path / name / "claim").take() for name in ("file", "link"))


def test_large_local_records_are_hopped_over(tmp_path, monkeypatch):
    path = write(tmp_path / "file", [bytes(MIB)] * 3)
    # That search has the kernel read ahead through all that it passes.
    monkeypatch.delattr("shapewire_server.records.containers.tfrecord_scanner.find_in_file")
    with in_process("--cache-dir", tmp_path / "cache") as client:
        assert len(client.dataset(path)) == 3


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda data, at: data[: at + 5], "cut short: its header"),
        (lambda data, at: data[:-1], "cut short: the record"),
        (lambda data, at: data[:at] + b"\x01" + data[at + 1 :], "checksum of its length"),
    ],
)
def test_damage_among_large_records_is_placed(tmp_path, spoil, problem):
    at = 2 * (MIB + 16)
    path = write(tmp_path / "file", [bytes(MIB)] * 3, pack=lambda data: spoil(data, at))
    with pytest.raises(sw.DataLossError, match=f"record 2 at offset {at}: .*{problem}"):
        read(path, tmp_path / "cache")
