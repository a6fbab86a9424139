"""Decoded images under PyTorch."""

import runpy
import sys

import pytest

import shapewire as sw
from testkit.images import picture, png
from testkit.optional import optional_module
from testkit.support import ROOT, serving
from testkit.tfrecords import example, tfrecord

torch = optional_module("torch", "see `make pytorch`")


def test_workers_see_the_same_pixels_and_skip_the_same_records(local, tmp_path):
    from shapewire.torch import Batches

    files = [b"bad" if n == 2 else png(picture(20, 30, n)) for n in range(8)]
    records = [example(n=[n], image=[file]) for n, file in enumerate(files)]
    (tmp_path / "shard").write_bytes(tfrecord(records))
    data = local.dataset(tmp_path, {"n": sw.Feature("s64[]"), "image": sw.Feature("string[]")})
    data = data.decode({"image": sw.Image((8, 8), fit="random_crop", flip=True)})

    def seen(workers):
        batches = Batches(data, 2, seed=1, skip_damaged=True, on_skip=repr)
        loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=workers)
        pairs = (zip(batch["n"].tolist(), batch["image"].tolist(), strict=True) for batch in loader)
        return {n: image for pair in pairs for n, image in pair}

    assert seen(2) == seen(0)
    assert sorted(seen(0)) == [0, 1, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_classifier_learns(monkeypatch, capsys, is_remote):
    def train(*arguments):
        monkeypatch.setattr(sys, "argv", ["train_classifier.py", *arguments])
        runpy.run_path(f"{ROOT}/examples/train_classifier.py", run_name="__main__")

    if is_remote:
        with serving("--data-root", ROOT / "examples/data") as server:
            train("shapes", "--server", server.address)
    else:
        train(str(ROOT / "examples/data/shapes"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.8  # Chance is a third.
