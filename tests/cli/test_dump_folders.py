"""`inspect` and `diff` on the folders that XLA dumps to."""

import json
import os
import shutil

import numpy as np
import pytest

import shapewire as sw
from shapewire.cli import main
from shapewire.v1.xla_dumps_pb2 import HloSnapshot
from testkit.support import SAMPLES

pytestmark = pytest.mark.filterwarnings("always::shapewire.DataWarning")
local_only = pytest.mark.parametrize("cli", ["local"], indirect=True)
CAUSE = "the first run whose arguments agree and whose results do not: "


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dump(folder, runs, base=-2):
    """Writes a snapshot for each module, argument and result, a second apart."""
    os.makedirs(folder, exist_ok=True)
    paths, counts = [], {}
    for second, (module, *numbers) in enumerate(runs):
        counts[module] = counts.get(module, base - 1) + 1
        argument, result = (sw.Literal.from_numpy(np.float32(n)).to_proto() for n in numbers)
        snapshot = HloSnapshot(hlo={}, arguments=[argument], result=result)
        paths.append(path := f"{folder}/module_{module}.snapshot.{counts[module]}.pb")
        with open(path, "wb") as file:
            file.write(snapshot.SerializeToString())
        os.utime(path, (second, second))
    return paths


def steps(*results, module="0000.jit_step"):
    """Each run takes the result of the one before."""
    return [(module, *pair) for pair in zip([0, *results], results, strict=False)]


def test_runs_are_listed_by_the_values_of_their_numbers(cli):
    paths = dump("a", [("0002.jit_g", 0, 0), *steps(*range(13)), ("0002.jit_g", 0, 0)])
    os.mkdir("a/module_0004.jit_idle")
    modules = json.loads(cli("inspect", "a", "--json")[1])["modules"]
    assert [(module["name"], [run["order"] for run in module["runs"]]) for module in modules] == [
        ("module_0000.jit_step", list(range(2, 15))),
        ("module_0002.jit_g", [1, 15]),
        ("module_0004.jit_idle", []),
    ]
    assert [f"a/{run['file']}" for run in modules[0]["runs"]] == paths[1:-1]
    assert "--xla_dump_hlo_snapshots" in cli("inspect", "a")[1]


def test_diff_names_the_run_that_causes_the_others(cli):
    dump("a", steps(1, 2, 3))
    paths = dump("b", steps(1, 2.5, 3.5, module="0007.jit_step"), base=9)
    status, shown = cli("diff", "a", "b")
    assert shown.splitlines()[:4] == [
        "jit_step run 1: arguments agree; results agree",
        "jit_step run 2: arguments agree; results differ: result",
        "jit_step run 3: arguments differ: arguments/0; results differ: result",
        CAUSE + "jit_step run 2",
    ]
    assert (status, f"B: {paths[1]}" in shown, "A = 2.0, B = 2.5" in shown) == (1, True, True)
    assert cli("diff", "a", "b", "--atol", 0.5)[0] == 0


def test_a_server_lists_its_own_folders(server, data_root, capsys, monkeypatch):
    monkeypatch.setattr("warnings.showwarning", None)  # `main` replaces it.
    dump(data_root / "a", [("0002.g", 1, 1), ("0000.f", 1, 1)])
    dump(data_root / "b", [("0002.g", 1, 2), ("0000.f", 1, 2)])
    assert main(["diff", "a", "b", "--server", server.address, "--server-file"]) == 1
    assert CAUSE + "g run 1" in capsys.readouterr().out


@local_only
def test_other_arguments_are_no_cause(cli):
    dump("a", [("0000.f", 1, 2)])
    dump("b", [("0000.f", 3, 4)])
    status, shown = cli("diff", "a", "b")
    assert (status, CAUSE in shown, "first pair of runs that differ" in shown) == (1, False, True)


@local_only
@pytest.mark.parametrize("removed", [1, 2])
def test_a_run_with_no_partner_is_a_difference(cli, removed):
    dump("a", steps(1, 2, 3))
    os.remove(dump("b", steps(1, 2, 3))[removed])
    for pair, side in [("ab", "A"), ("ba", "B")]:
        status, shown = cli("diff", *pair)
        assert f"jit_step run {removed + 1}: only in {side}" in shown
        assert (status, shown.splitlines()[-1]) == (1, "1 of 3 runs differ")


@local_only
def test_a_function_that_was_compiled_again_has_one_series_of_runs(cli):
    dump("a", steps(1, 2, 3))
    dump("b", [("0000.jit_step", 0, 1), ("0002.jit_step", 1, 5), ("0000.jit_step", 5, 6)])
    assert CAUSE + "jit_step run 2" in cli("diff", "a", "b")[1]
    for path in os.scandir(shutil.copytree("b", "copy")):
        os.utime(path, (0, 0))
    assert cli("diff", "b", "copy")[0] == 0


@local_only
def test_a_run_that_cannot_be_compared_is_trouble(cli):
    for folder in "ab":
        paths = dump(folder, steps(1, 2, 3))
        shutil.copy(SAMPLES / "donated/step.snapshot.pb", paths[1])
    status, shown = cli("diff", "a", "b")
    assert (status, "results not compared" in shown, "donate_argnums" in shown) == (2, True, True)
    os.truncate(paths[2], 9)
    status, shown = cli("diff", "a", "b", "--skip-unreadable")
    assert (status, "jit_step run 3: not compared: module_0000" in shown) == (0, True)


@local_only
def test_what_cannot_be_paired_is_refused(cli):
    (path,) = dump("a", steps(1))
    dump("twice", steps(1), base=10**9), dump("twice", steps(1))
    os.makedirs("idle/module_0000.jit_step")
    for arguments, message in [
        (["twice"], "an empty folder"),
        (["idle"], "--xla_dump_hlo_snapshots"),
        ([path], "two folders or two files"),
        (["a", "--tensor", "result"], "is for two files"),
    ]:
        status, shown = cli("diff", "a", *arguments)
        assert (status, message in shown) == (2, True)


def test_parameters_names_are_shown_beside_their_numbers(cli):
    snapshot = SAMPLES / "named.snapshot.pb"
    rows = [line.split()[:2] for line in cli("inspect", snapshot)[1].splitlines()[2:5]]
    names = ["params['b']", "params['w1']", "x"]
    assert rows == [[f"arguments/{number}", name] for number, name in enumerate(names)]
    assert "arguments/1 (params['w1']): f32[3,3]" in cli("diff", snapshot, snapshot)[1]
