"""Runs the code blocks of a page of the documentation, as a reader would."""

import os
import re
import subprocess
import sys

from testkit.support import ROOT


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_block(code, folder, interpreter=("sh", "-ec")):
    if not (folder / "examples").exists():
        (folder / "examples").symlink_to(ROOT / "examples")
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    return subprocess.run(
        [*interpreter, code], cwd=folder, env=environment, capture_output=True, text=True
    )
