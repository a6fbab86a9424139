"""Writes data sets whose records know their own numbers."""

import itertools

import shapewire as sw
from testkit.tfrecords import example, tfrecord

NUMBER = {"n": sw.Feature("s64[]")}


class Folder:
    """One under a data root."""

    def __init__(self, root, name):
        self.path = root / name
        self.path.mkdir()
        self.source = sw.ServerFile(name)
        self.on_write = lambda: None

    def write(self, name, content):
        (self.path / name).write_bytes(content)
        self.on_write()

    def write_shards(self, counts, pack=bytes, padding=0):
        bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
        for index, (start, stop) in enumerate(bounds):
            records = (example(n=[n], pad=[bytes(padding)]) for n in range(start, stop))
            self.write(f"shard-{index:03}", pack(tfrecord(records)))
        return self.source


def numbers(batches):
    return [number for batch in batches for number in batch["n"].tolist()]
