"""Data sets under Grain, Accelerate and Lightning. Optional: see `make interop`."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from testkit.datasets_on_disk import NUMBER, Folder, numbers
from testkit.support import ROOT

pytest.importorskip("accelerate", reason="see `make interop`")


@pytest.fixture
def uneven(tmp_path):
    folder = Folder(tmp_path, "data")
    folder.write_shards([61, 3, 0, 39])
    return folder.path


def on_two_ranks(code, folder, *arguments):
    """Runs code as torchrun would, but on loopback alone. Returns what each rank printed."""
    joining = f"""import os, torch.distributed
if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", "file://{folder}/meeting", world_size=2, rank=rank)
"""
    (folder / "rank.py").write_text(joining + code)
    common = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "ACCELERATE_USE_CPU": "true",
        "HF_HUB_OFFLINE": "1",
    }
    with ExitStack() as stack:
        ranks = []
        for rank in "01":
            process = subprocess.Popen(
                [sys.executable, folder / "rank.py", *arguments],
                cwd=ROOT,
                env=common | {"RANK": rank, "LOCAL_RANK": rank},
                stdout=subprocess.PIPE,
                text=True,
            )
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        printed = [rank.communicate()[0] for rank in ranks]
        assert [rank.returncode for rank in ranks] == [0, 0]
        return printed


def seen_under(framework, source):
    code = (ROOT / f"tests/interop/{framework}_rank.py").read_text()
    printed = on_two_ranks(code, source.parent, source)
    return [json.loads(text.splitlines()[-1]) for text in printed]


def assert_whole_epochs(ranks, count):
    """Each rank has a list of batches for each epoch."""
    orders = []
    for first, second in zip(*ranks, strict=True):
        assert len(first) == len(second)
        orders.append(tuple(n for batch in first + second for n in batch))
        assert sorted(orders[-1]) == list(range(count))
    assert len(set(orders)) == len(orders) > 1


@pytest.mark.timeout(400)
def test_accelerate_gives_each_record_whole_and_once_or_says_what_to_write(tmp_path):
    folder = Folder(tmp_path, "data")
    folder.write_shards([61, 3, 0, 38])
    ranks = seen_under("accelerate", folder.path)
    for case in ("unprepared", "prepared", "prepared, with forked workers", "prepared, spawned"):
        assert_whole_epochs([rank[case] for rank in ranks], 102)
    assert [rank["length"] for rank in ranks] == [len(ranks[0]["prepared"][0])] * 2
    for case, cause in [
        ("odd batches", "do not divide evenly among 2 ranks"),
        ("ragged", "cut the ragged feature 'n'"),
        ("own shard", "only the first rank's shard"),
        ("not dispatched", "dispatch_batches=False"),
    ]:
        for rank in ranks:
            assert re.search(f"{cause}.*leave the loader out of accelerator.prepare", rank[case])


@pytest.mark.timeout(400)
def test_lightning_trains_on_a_new_order_each_epoch_and_evaluates_every_record(uneven):
    ranks = seen_under("lightning", uneven)
    assert_whole_epochs([rank["training"] for rank in ranks], 103)
    assert [rank["evaluation"] for rank in ranks] == [[*range(51), 102], [*range(51, 102)]]


def test_a_data_set_is_a_grain_source(local, uneven):
    grain = pytest.importorskip("grain")
    data = local.dataset(uneven, NUMBER)
    assert sorted(numbers(grain.MapDataset.source(data).shuffle(1).batch(8))) == list(range(103))

    def iterator(source):
        sampler = grain.samplers.IndexSampler(103, shuffle=True, seed=1, num_epochs=1)
        return iter(grain.DataLoader(data_source=source, sampler=sampler))

    first, second = iterator(data), iterator(local.dataset(uneven, NUMBER))
    next(first)
    second.set_state(first.get_state())
    assert [record["n"] for record in second] == [record["n"] for record in first]


@pytest.mark.timeout(400)
def test_the_documented_code_runs_alone_and_on_two_ranks(tmp_path):
    page = (ROOT / "docs/training.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    on_two_ranks(code, tmp_path)


@pytest.mark.timeout(400)
def test_the_example_trains_on_two_ranks_and_resumes_exactly(tmp_path):
    code = f"""import runpy, shapewire as sw
from pathlib import Path
train = runpy.run_path("examples/train_rlds.py")["train"]
data = sw.connect().dataset("examples/data/rlds_robot", split="train")
for name, updates in [("whole", 200), ("resumed", 25), ("resumed", 200)]:
    train(data, updates, Path("{tmp_path}") / name)
    torch.distributed.barrier()
"""
    printed, _ = on_two_ranks(code, tmp_path)
    losses = [float(line.split()[-1]) for line in printed.splitlines()]
    assert losses[-1] < losses[0] / 2
    assert printed.count("update 20:") == 2  # The third run did not start again.
    torch = pytest.importorskip("torch")
    whole, resumed = (torch.load(tmp_path / name) for name in ("whole", "resumed"))
    assert [state["shard"] for state in whole["batches"]] == [[0, 2], [1, 2]]
    assert whole["batches"] == resumed["batches"]
    torch.testing.assert_close(whole["model"], resumed["model"], rtol=0, atol=0)
