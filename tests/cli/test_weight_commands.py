"""`inspect`, `convert` and `diff` on checkpoints, and on files that are larger than memory."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from shapewire.cli import main
from shapewire.cli.progress import Progress
from testkit.checkpoints import write_checkpoint
from testkit.dump_files import described, safetensors_file
from testkit.support import MIB, SAMPLES, measures_memory, wait_until

TF2 = SAMPLES / "weights/tf2"
SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
PORTED = ["--rename", r"/\.ATTRIBUTES.*", "", "--rename", r"^model/(\w+)", r"dense.\1"]


@pytest.fixture
def cli(capsys, monkeypatch):
    """With no server."""
    monkeypatch.setattr("warnings.showwarning", None)  # `main` replaces it.
    return lambda *arguments: (main(list(map(str, arguments))), "".join(capsys.readouterr()))


def names_in(cli, *arguments):
    return [
        tensor["name"] for tensor in json.loads(cli("inspect", "--json", *arguments)[1])["tensors"]
    ]


def test_inspect_lists_shapes_even_with_no_shard(cli, tmp_path):
    shutil.copy(TF2 / "ckpt-1.index", tmp_path)
    status, shown = cli("inspect", tmp_path / "ckpt-1", "--list", "--tensor", "*/[kw]*")
    table, note = shown.split("note: ")
    assert (status, table.split()[4:]) == (
        0,
        [f"model/kernel{SUFFIX}", "f32[2,3]{1,0}", f"model/words{SUFFIX}", "string[3]"],
    )
    assert note.startswith("the variables' names cannot be read")
    assert "is missing" in cli("inspect", tmp_path)[1]


def test_the_object_graph_is_passed_over_unless_it_is_named(cli):
    assert OBJECT_GRAPH not in names_in(cli, TF2) + names_in(cli, TF2, "--tensor", "*")
    assert names_in(cli, TF2, "--tensor", OBJECT_GRAPH) == [OBJECT_GRAPH]


def test_a_name_is_no_pattern(cli, tmp_path):
    np.savez(tmp_path / "a.npz", **dict.fromkeys(["x0", "x[0]", "y"], 1))
    assert names_in(cli, tmp_path / "a.npz", "--tensor", "y", "--tensor", "x[0]") == ["y", "x[0]"]
    assert names_in(cli, tmp_path / "a.npz", "--tensor", "x*", "--exclude", "x[0]") == ["x0"]


def test_a_refusal_gives_the_flags_that_leave_the_misfits_out(cli, tmp_path):
    command = ["convert", TF2, tmp_path / "out.safetensors", *PORTED]
    status, shown = cli(*command)
    assert (status, os.listdir(tmp_path)) == (1, [])
    assert cli(*command, *shlex.split(shown.partition(" out: ")[2])) == (0, "")
    written = safetensors.numpy.load_file(tmp_path / "out.safetensors")
    assert written["dense.kernel"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_diff_pairs_renamed_tensors_chosen_by_either_name(cli, tmp_path):
    port = tmp_path / "port.safetensors"
    kernel = np.float32([[0, 1, 2], [3, 4, 5]])
    safetensors.numpy.save_file({"dense.kernel": kernel, "dense.bias": np.ones(3, "f4")}, port)

    def diff(*flags):
        status, shown = cli("diff", TF2, port, *PORTED, *flags)
        return status, shown.splitlines()[-1].removesuffix(" tensors differ")

    assert diff("--tensor", "dense.k*") == diff("--tensor", "model/k*") == (0, "0 of 1")
    assert diff("--tensor", "dense.*") == (1, "1 of 2")
    assert diff("--tensor", "dense.*", "--exclude", "model/bias/*") == (0, "0 of 1")
    assert "dense.step: only in A" in cli("diff", TF2, port, *PORTED)[1]


def test_a_variant_is_trouble_to_diff_until_it_is_excluded(cli):
    both = [SAMPLES / "weights/tf2_iterator"] * 2
    assert (cli("diff", *both)[0], cli("diff", *both, "--exclude", "it/*")[0]) == (2, 0)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--tensor", "kernel"], 1, "no values for 'kernel'; it has 'a', 'b'"),
        (["--exclude", "*"], 1, "every tensor is excluded"),
        (["--rename", ".", "x"], 1, "both 'a' and 'b' the name 'x'"),
        (["--rename", "(", "x"], 2, "unterminated"),
        (["--rename", "a", r"\1"], 2, "invalid group"),
        (["--rename", "z", "x"], 1, "--rename changes no name; the file has 'a', 'b'"),
    ],
)
def test_flags_that_do_not_fit_the_file_say_so(cli, tmp_path, flags, status, message):
    prefix = write_checkpoint(tmp_path / "c", {"a": 1.0, "b": 2.0})
    result = cli("convert", prefix, tmp_path / "out.npz", *flags)
    assert (result[0], message in result[1]) == (status, True), result


def test_damage_in_the_last_tensor_leaves_no_output(cli, tmp_path):
    prefix = write_checkpoint(tmp_path / "c", {"a": np.ones(9 * MIB), "b": 2.0})
    os.truncate(tmp_path / "c.data-00000-of-00001", 72 * MIB)
    status, shown = cli("convert", prefix, tmp_path / "out.safetensors")
    assert (status, "DATA_LOSS: 'b'" in shown, len(os.listdir(tmp_path))) == (1, True, 2)


def test_with_a_server_a_checkpoint_must_be_its_own(cli, server, data_root):
    shutil.copytree(TF2, data_root / "cli-tf2")
    flags = ["--server", server.address]
    assert names_in(cli, "cli-tf2", "--server-file", *flags) == names_in(cli, TF2)
    status, shown = cli("inspect", TF2, *flags)
    assert (status, "--server-file" in shown) == (1, True)


def test_progress_counts_tensors():
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with Progress(terminal) as progress:
        assert next(progress.counting("abc", 3)) == "a"
        wait_until(lambda: "tensor 1 of 3" in terminal.getvalue())


MEASURED = """
import sys
from shapewire.cli import main
status = main(sys.argv[1:])
print(status, open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@measures_memory
def test_the_commands_hold_one_tensor_of_each_file(tmp_path):
    def peak(*arguments):
        command = [sys.executable, "-c", MEASURED, *arguments]
        status, kibibytes = subprocess.check_output(command, cwd=tmp_path).split()[-2:]
        assert status == b"0"
        return int(kibibytes) * 1024

    size = 80 * MIB
    header = {str(n): described("F64", [size // 8], n * size, (n + 1) * size) for n in range(3)}
    with open(tmp_path / "in", "wb") as file:
        file.truncate(file.write(safetensors_file(header, b"")) + 3 * size)
    idle = peak("inspect", "in", "--list")
    assert peak("inspect", "in") - idle < 1.5 * size
    assert peak("convert", "in", "out.safetensors") - idle < 1.5 * size
    assert peak("diff", "in", "out.safetensors") - idle < 2.5 * size
    os.remove(tmp_path / "out.safetensors")
