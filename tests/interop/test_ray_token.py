"""The documented way for Ray's workers to reach a server that needs a token."""

import importlib.util
import subprocess
import sys

import pytest

from testkit.datasets_on_disk import Folder
from testkit.support import ROOT, serving

# A process of its own, since the other tests of Ray have started a cluster in this one.
PROGRAM = """
import sys

from testkit.local_ray import local_ray

import shapewire as sw
import shapewire.ray

address = sys.argv[1]

def connect():
    return sw.connect(address, token="secret")

with local_ray(1, runtime_env={"worker_process_setup_hook": connect}):
    features = {"n": sw.Feature("s64[]")}
    assert shapewire.ray.read_examples(sw.ServerFile("data"), features, connect()).sum("n") == 55
"""


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="see `make interop`")
def test_workers_connect_in_their_setup_hook(tmp_path):
    Folder(tmp_path, "data").write_shards([5, 6])
    (tokens := tmp_path / "tokens").write_text("secret")
    with serving("--data-root", tmp_path, "--token-file", tokens) as server:
        subprocess.run([sys.executable, "-c", PROGRAM, server.address], cwd=ROOT, check=True)
