"""The recipe in docs/porting.md, with real Keras and PyTorch. Optional: see `make interop`."""

import importlib.util
import sys

import pytest
import safetensors.numpy

from testkit.doc_blocks import code_blocks, run_block

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["tensorflow", "torch"])),
    reason="TensorFlow or PyTorch is not installed; see `make interop`",
)

MAKE, FROM_SAVED_MODEL, FROM_KERAS, CONVERT, DIFF = code_blocks("docs/porting.md", "sh")
(LOAD,) = code_blocks("docs/porting.md", "python")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("port")
    done = run_block(MAKE, made)
    assert done.returncode == 0, done.stderr
    return made


@pytest.mark.parametrize("rules", [FROM_SAVED_MODEL, FROM_KERAS], ids=["saved_model", "keras"])
def test_the_port_has_equal_outputs_and_diff_tells_it_from_a_wrong_one(folder, rules):
    (folder / "port.safetensors").unlink(missing_ok=True)
    for done in (
        run_block(rules + CONVERT, folder),
        run_block(LOAD, folder, [sys.executable, "-c"]),
    ):
        assert done.returncode == 0, done.stderr
    right = run_block(rules + DIFF, folder)
    assert (right.returncode, right.stdout.splitlines()[-1]) == (0, "0 of 10 tensors differ")

    weights = safetensors.numpy.load_file(folder / "module.safetensors")
    weights["hidden.weight"] = weights["hidden.weight"].T.copy()
    safetensors.numpy.save_file(weights, folder / "module.safetensors")
    wrong = run_block(rules + DIFF, folder)
    assert (wrong.returncode, wrong.stdout.splitlines()[-1]) == (1, "1 of 10 tensors differ")
    assert "hidden.weight: f32[6,6]{1,0}: 30 of 36 outside" in wrong.stdout
