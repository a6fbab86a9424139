"""The documented way for Ray's workers to reach a server that needs a token."""

import functools

import pytest

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, Folder
from testkit.local_ray import local_ray
from testkit.support import serving

pytest.importorskip("ray.data", reason="Ray is not installed; see `make interop`")
import shapewire.ray


def test_workers_connect_in_their_setup_hook(tmp_path):
    source = Folder(tmp_path, "data").write_shards([5, 6])
    (tokens := tmp_path / "tokens").write_text("secret")
    with serving("--data-root", tmp_path, "--token-file", tokens) as server:
        connect = functools.partial(sw.connect, server.address, token="secret")
        with local_ray(1, runtime_env={"worker_process_setup_hook": lambda: connect()}):
            assert shapewire.ray.read_examples(source, NUMBER, connect()).sum("n") == 55
