"""What helps a user along: examples, the address in a variable, and errors that say what to try."""

import gzip
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from shapewire.cli import main

DATA = Path(__file__).parents[2] / "examples/data"


@pytest.fixture(autouse=True)
def among_files(tmp_path, monkeypatch, capsys):
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    (tmp_path / "records.gz").write_bytes(gzip.compress(b"records"))
    np.save(tmp_path / "ones.npy", np.ones(3))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)  # `main` replaces it.


def help_of(capsys, *arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(arguments)
    return capsys.readouterr().out


def test_no_arguments_give_the_help(capsys):
    assert help_of(capsys) == help_of(capsys, "--help")


@pytest.mark.parametrize(
    "command",
    ["read", "decompress", "inspect", "head", "index", "convert", "diff", "queues", "health"],
)
def test_each_helps_example_runs(capsys, server, command):
    assert main(["convert", "literal.txt", "literal.npy"]) == 0
    *_, heading, example = help_of(capsys, command, "--help").splitlines()
    program, *arguments = shlex.split(example.replace("127.0.0.1:50051", server.address))
    assert (heading, program, arguments[0]) == ("example:", "shapewire", command)
    assert main(arguments) == 0


def test_a_variable_sets_the_address_and_the_flag_overrides_it(server, monkeypatch):
    monkeypatch.setenv("SHAPEWIRE_SERVER", f" {server.address}\n")
    assert main(["queues"]) == main(["health"]) == 0
    assert main(["queues", "--server", ""]) == 2
    monkeypatch.setenv("SHAPEWIRE_SERVER", "unix:absent.sock")
    assert main(["health"]) == 1
    assert main(["read", "literal.txt", "--server", ""]) == 0


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("read train.tfrecord", "head"),
        ("diff literal.txt train.tfrecord", "head"),
        ("read ones.npy", "inspect"),
        ("head literal.txt", "inspect"),
        ("index ones.npy", "inspect"),
        ("diff literal.txt README.md", None),
        ("decompress literal.txt", None),
    ],
)
def test_an_error_names_its_file_and_the_command_that_reads_it(cli, command, advice):
    *_, file = arguments = command.split()
    status, said = cli(*arguments)
    assert status
    assert f"{file}'" in said
    assert said.endswith(f"try `shapewire {advice} {file}`\n") if advice else "try" not in said
