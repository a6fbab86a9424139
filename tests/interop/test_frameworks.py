"""The JAX walk-through in the docs. Optional: see `make interop`."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest

from testkit.support import ROOT


def needs(module):
    reason = f"{module} is not installed; see `make interop`"
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=reason)


@needs("jax")
def test_the_documented_steps_find_what_bf16_changes(tmp_path):
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/dumps.md").read_text(), re.DOTALL)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", steps],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert re.search(
        r"result: f32\[64,128\]\S* vs bf16\[64,128\]\S*: [1-9]\d* of 8192", done.stdout
    )
    assert "1 of 3 tensors differ" in done.stdout
    assert (tmp_path / "errors.png").exists()
