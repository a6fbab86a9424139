"""A change to what programs may rely on must show in the diff."""

import difflib
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_the_listing_is_current():
    now = subprocess.check_output([sys.executable, HERE / "public_api.py"], text=True)
    listed = (HERE / "public_api.txt").read_text()
    changes = "".join(difflib.unified_diff(listed.splitlines(True), now.splitlines(True), n=0))
    assert not changes, f"run `make listing`, and put any break in CHANGELOG.md:\n{changes}"
