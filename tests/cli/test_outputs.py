"""What a command does with a file that is in its output's place, and when it is ended early."""

import errno
import gzip
import os
import shutil
import signal
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from shapewire._export.whole_file import whole_file
from testkit.support import SAMPLES, SHAPEWIRE, wait_until
from testkit.tfrecords import example, tfrecord

SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
CHECKPOINT_SHARD = "tf2/ckpt-1.data-00000-of-00001"


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    with chdir(tmp_path):
        np.savez("a.npz", a=np.ones(2))
        Path("a.txt").write_text("s32[]\n(): 7\n")
        Path("a.gz").write_bytes(gzip.compress(b"plain"))
        os.mkdir("data")
        for name in ("data/0.tfrecord", "data/1.tfrecord"):
            Path(name).write_bytes(tfrecord([example(n=[1])]))
        for name in SHARDS:
            safetensors.numpy.save_file({name: np.ones(1)}, name)
        shutil.copytree(SAMPLES / "weights/tf2", "tf2")
        shutil.copytree(SAMPLES / "weights/saved_model", "saved")
        os.symlink("a.npz", "soft.npz")
        os.link("a.npz", "hard.npz")
        yield


def every_file():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("convert a.npz out.npy", b"\x93NUMPY"),
        ("convert data out.parquet", b"PAR1"),
        ("convert data out.tfrecord", tfrecord([example(n=[1])])),
        ("read a.txt -o out.bin", b"\7\0\0\0"),
        ("decompress a.gz -o out", b"plain"),
        ("diff a.npz a.npz --plot out.png", b"\x89PNG"),
    ],
    ids=range(6),
)
def test_a_file_is_replaced_only_on_request(cli, command, start):
    output = Path(command.split()[-1])
    output.write_bytes(b"PAR1, and precious")
    before = every_file()
    status, shown = cli(*command.split())
    assert (status != 0, "pass --overwrite" in shown, every_file()) == (True, True, before)
    assert cli(*command.split(), "--overwrite")[0] == 0
    assert output.read_bytes().startswith(start)
    assert b"precious" not in output.read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "convert a.npz ./a.npz",
        "convert a.npz soft.npz",
        "convert soft.npz a.npz",
        "convert a.npz hard.npz",
        f"convert {SHARDS[0]} {SHARDS[1]}",
        "convert data/*.tfrecord data/1.tfrecord",
        "convert **/1.* data/1.tfrecord",
        "convert data data/1.tfrecord",
        "convert data/0.tfrecord data/1.tfrecord data/1.tfrecord",
        f"convert --to npz tf2 {CHECKPOINT_SHARD}",
        f"convert --to npz tf2/ckpt-1.index {CHECKPOINT_SHARD}",
        "convert --to npz tf2/ckpt-1 tf2/ckpt-1.index",
        "convert saved saved/saved_model.pb",
        "convert --to npz saved saved/variables/variables.index",
        "read a.txt -o a.txt",
        "decompress a.gz -o a.gz",
        "diff a.txt a.npz --plot a.npz",
    ],
)
def test_an_input_is_never_replaced(cli, command):
    before = every_file()
    status, shown = cli(*command.split(), "--overwrite")
    assert (status != 0, "belongs to the input" in shown, every_file()) == (True, True, before)


def test_an_input_is_known_as_standard_input_or_under_a_data_root(cli, data_root, monkeypatch):
    with open("a.gz") as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "belongs to the input" in cli("decompress", "-o", "a.gz", "--overwrite")[1]
    served = shutil.copy("a.npz", data_root)
    shown = cli("convert", "--server-file", "a.npz", served, "--overwrite")[1]
    assert "belongs to the input" in shown


def test_an_earlier_output_beside_a_checkpoint_is_no_input(tmp_path):
    Path("tf2/port.npy").write_bytes(b"earlier")
    command = ["convert", "tf2", "tf2/port.npy", "--tensor", "*/kernel/*", "--overwrite"]
    subprocess.run([*SHAPEWIRE, *command], check=True)
    assert np.load("tf2/port.npy").tolist() == [[0, 1, 2], [3, 4, 5]]


def test_redirected_standard_output_needs_no_overwrite():
    with open("out", "wb") as out:
        subprocess.run([*SHAPEWIRE, "decompress", "a.gz", "-o", "/dev/stdout"], stdout=out)
    assert Path("out").read_bytes() == b"plain"


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_that_appears_at_the_last_moment_is_kept(monkeypatch, has_hard_links):
    real_link, before = os.link, every_file()

    def link(partial, path):
        if path.endswith("contested"):
            Path(path).write_bytes(b"theirs")
        if not has_hard_links:
            raise OSError(errno.EPERM, "no hard links")
        real_link(partial, path)

    def write(name):
        with whole_file(name, overwrite=False) as file:
            file.write(b"ours")

    monkeypatch.setattr(os, "link", link)
    write("free")
    with pytest.raises(sw.FailedPreconditionError, match="'contested' exists"):
        write("contested")
    assert every_file() == before | {Path("free"): b"ours", Path("contested"): b"theirs"}


def test_the_bytes_are_synced_before_they_get_their_name(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), os.listdir())))
    sw.save("out.bin", {"a": np.ones(3, "u1")})
    (file, names_before), (folder, names_after) = synced
    assert (file.st_size, "out.bin" in names_before, "out.bin" in names_after) == (3, False, True)
    assert os.path.samestat(folder, os.stat("."))


def test_save_replaces_a_file_as_numpy_does():
    sw.save("a.npz", {"b": np.ones(1)})
    with np.load("a.npz") as saved:
        assert list(saved) == ["b"]


def waiting_for_input(*wrapper):
    """A command that has begun its output."""
    command = [*wrapper, *SHAPEWIRE, "decompress", "-o", "out"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    wait_until(lambda: list(Path().glob(".shapewire-*")))
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_partial_output(number):
    before = every_file()
    with waiting_for_input("env", "--default-signal") as process:
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert every_file() == before


def test_nohup_still_ignores_a_hangup():
    with waiting_for_input("nohup") as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(gzip.compress(b"plain"), 60)
    assert Path("out").read_bytes() == b"plain"


def test_a_command_puts_the_signal_handlers_back(cli):
    before = signal.getsignal(signal.SIGTERM)
    assert cli("read", "a.txt")[0] == 0
    assert signal.getsignal(signal.SIGTERM) == before
