"""A command succeeds without some elements or tensors only if a flag allowed that."""

import json

import numpy as np
import pytest

from testkit.support import SAMPLES

pytestmark = pytest.mark.filterwarnings("always::shapewire.DataWarning")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.txt").write_text("f32[2]\n(0): 1\n")
    for name, value in [("a.npz", 1), ("b.npz", 2)]:
        np.savez(name, odd=np.array([None]), w=value)


@pytest.mark.parametrize(
    ("command", "status"),
    [("read {}", 1), ("inspect {}", 1), ("convert {} out.npy", 1), ("diff {} {}", 2)],
)
def test_a_cut_text_literal_needs_allow_missing(cli, command, status):
    arguments = command.replace("{}", "cut.txt").split()
    refused, allowed = cli(*arguments), cli(*arguments, "--allow-missing")
    assert (refused[0], "--allow-missing" in refused[1]) == (status, True)
    assert (allowed[0], "warning: 1 of the 2 elements" in allowed[1]) == (0, True)


@pytest.mark.parametrize("flags", [[], ["--tensor", "*"], ["--tensor", "odd"]])
def test_convert_names_a_chosen_tensor_that_it_cannot_read(cli, tmp_path, flags):
    status, shown = cli("convert", "a.npz", "out.npz", *flags)
    assert (status, "'odd': it holds pickled" in shown) == (1, True)
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("flags", "warns"),
    [(["--tensor", "w"], False), (["--exclude", "odd"], False), (["--skip-unreadable"], True)],
)
def test_a_tensor_is_passed_over_on_request(cli, flags, warns):
    status, shown = cli("convert", "a.npz", "out.npz", *flags)
    assert (status, "left out 'odd'" in shown) == (0, warns)
    with np.load("out.npz") as written:
        assert dict(written) == {"w": 1}
    assert [cli("diff", "a.npz", other, *flags)[0] for other in ("a.npz", "b.npz")] == [0, 1]


def test_a_comparison_with_a_gap_is_trouble_even_if_the_rest_differs(cli):
    assert cli("diff", "a.npz", "b.npz")[0] == 2


def test_inspect_lists_what_cannot_be_read(cli):
    status, shown = cli("inspect", "a.npz")
    assert (status, "left out odd: it holds pickled" in shown) == (0, True)
    assert json.loads(cli("inspect", "a.npz", "--json")[1])["left_out"] == ["odd"]


def test_diff_of_donating_steps_gives_the_cause(cli):
    status, shown = cli("diff", *[SAMPLES / "donated/step.snapshot.pb"] * 2)
    assert (status, "donate_argnums" in shown) == (2, True)
