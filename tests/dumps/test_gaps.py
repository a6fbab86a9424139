"""A result lacks elements or tensors only if the caller allowed that."""

import numpy as np
import pytest

import shapewire as sw
from testkit.dump_files import npz, values
from testkit.support import SAMPLES

CUT = b"f32[3]\n(0): 1\n(1): 2\n"
WITH_A_PICKLE = npz(odd=np.array([None]), w=np.ones(1))
ARGUMENTS = {"arguments/0": [1, 2, 3], "arguments/1": [10, 20, 30]}


@pytest.mark.parametrize("method", ["load", "open"])
def test_a_cut_text_literal_is_read_only_on_request(client, method):
    read = getattr(client, method)
    with pytest.raises(sw.InvalidArgumentError, match=r"1 of the 3 .*cut short.*allow_missing"):
        read(CUT)
    with pytest.warns(sw.DataWarning, match="1 of the 3"):
        np.testing.assert_equal(read(CUT, allow_missing=True)["literal"].to_numpy(), [1, 2, np.nan])
    assert read(CUT + b"(2): 3")["literal"].to_numpy().tolist() == [1, 2, 3]


def test_load_names_what_it_cannot_read_and_open_lists_it(client):
    with pytest.raises(sw.InvalidArgumentError, match=r"'odd': it holds pickled.*skip_unreadable"):
        client.load(WITH_A_PICKLE)
    tensors = client.open(WITH_A_PICKLE)
    assert (list(tensors), list(tensors.left_out)) == (["w"], ["odd"])


def test_many_long_names_leave_room_for_the_way_on(client):
    data = npz(w=np.ones(1), **{f"{n:0999}": np.array([None]) for n in range(50)})
    with pytest.raises(sw.InvalidArgumentError, match=r"and 40 more.*skip_unreadable=True"):
        client.load(data)


def test_save_drops_no_tensor_of_an_open_file_unless_asked(client, tmp_path):
    tensors, path = client.open(WITH_A_PICKLE), tmp_path / "out.npz"
    with pytest.raises(sw.InvalidArgumentError, match=r"'odd'.*skip_unreadable"):
        sw.save(path, tensors)
    assert not path.exists()
    with pytest.warns(sw.DataWarning, match="left out 'odd'"):
        sw.save(path, tensors, skip_unreadable=True)
    with np.load(path) as saved:
        assert list(saved) == ["w"]


@pytest.mark.parametrize(
    ("name", "results"), [("step", ["result"]), ("pair", ["result/0", "result/1"])]
)
def test_a_donating_step_has_no_result(client, name, results):
    data = (SAMPLES / f"donated/{name}.snapshot.pb").read_bytes()
    with pytest.raises(sw.InvalidArgumentError, match=f"'{results[-1]}': .*donate_argnums"):
        client.load(data)
    assert list(client.open(data).left_out) == results
    with pytest.warns(sw.DataWarning):
        assert values(client, data, skip_unreadable=True) == ARGUMENTS


def test_a_function_that_returns_nothing_lacks_nothing(client):
    assert values(client, SAMPLES / "donated/nothing.snapshot.pb") == {"arguments/0": [1, 2, 3]}


def test_a_snapshot_in_text_is_held_to_its_program_too(client):
    scalar = "element_type: S32 layout {}"
    shapes = f"parameters {{ {scalar} }} parameters {{ {scalar} }} result {{ {scalar} }}"
    text = f"""hlo {{ hlo_module {{ name: "m" host_program_shape {{ {shapes} }} }} }}
        arguments {{ shape {{ {scalar} }} s32s: 1 }}"""
    left_out = client.open(text.encode()).left_out
    assert list(left_out) == ["arguments/1", "result"]
    assert "cut short" in left_out["result"]
