"""The JAX walk-throughs in the docs. Optional: see `make interop`."""

import importlib.util
import re

import pytest

from testkit.doc_blocks import code_blocks, run_block


def needs(module):
    reason = f"{module} is not installed; see `make interop`"
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=reason)


@needs("jax")
def test_the_documented_steps_find_the_second_of_three_calls(tmp_path):
    done = run_block(code_blocks("docs/dumps.md", "sh")[0], tmp_path)
    assert done.returncode == 1, done.stderr
    assert code_blocks("docs/dumps.md", "text")[0] in done.stdout
    assert done.stdout.endswith("2 of 3 runs differ\n")
    assert run_block("shapewire diff good good", tmp_path).returncode == 0


@needs("jax")
def test_the_documented_steps_find_what_bf16_changes(tmp_path):
    done = run_block(code_blocks("docs/dumps.md", "sh")[1], tmp_path)
    assert done.returncode == 1, done.stderr
    assert re.search(
        r"result: f32\[64,128\]\S* vs bf16\[64,128\]\S*: [1-9]\d* of 8192", done.stdout
    )
    assert "jit_layer run 1: arguments agree; results differ" in done.stdout
    assert (tmp_path / "errors.png").exists()
