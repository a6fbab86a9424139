import itertools
import math
import os
from pathlib import Path

import pytest

import shapewire as sw
from shapewire_server.records.containers.tfrecord import TfRecord
from testkit.datasets_on_disk import Folder
from testkit.support import in_process


@pytest.fixture
def folder(data_root, tmp_path):
    """An empty one, which both ways in can read."""
    return Folder(data_root, tmp_path.name)


@pytest.fixture
def builds(monkeypatch):
    """The names of the files that this process has indexed."""
    names, build = [], TfRecord.index

    def counting(container, file, *rest):
        names.append(os.path.basename(file.name))
        return build(container, file, *rest)

    monkeypatch.setattr(TfRecord, "index", counting)
    return names


@pytest.fixture
def from_s3(s3, gateway, folder):
    """A client whose data root is a bucket with a copy of `folder`. Transfers keep breaking."""
    copied, turns = {}, itertools.cycle([3000, math.inf, math.inf])

    def copy():
        for path in filter(Path.is_file, folder.path.rglob("*")):
            if copied.get(path) != (content := path.read_bytes()):
                copied[path] = content
                s3.put(f"datasets/{path.relative_to(folder.path.parent)}", content)

    class Copying(sw.Client):
        def dataset(self, *arguments, **options):
            copy()
            return super().dataset(*arguments, **options)

        def __reduce__(self):
            return sw.Client, (self._core,)

    gateway.cut_after = lambda request: next(turns) if request.range else math.inf
    folder.on_write = copy
    with in_process("--data-root", "s3://data/datasets", retries=0) as client:
        yield Copying(client._core)
