"""Data sets under PyTorch and torchdata."""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import ml_dtypes
import numpy as np
import pytest

import shapewire as sw
from testkit.datasets_on_disk import NUMBER, Folder, numbers
from testkit.interrupts import interrupt_at
from testkit.optional import optional_module
from testkit.support import DATA, ROOT, SAMPLES, wait_until
from testkit.tfrecords import example, tfrecord

torch = optional_module("torch", "see `make pytorch`")
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


@pytest.fixture
def uneven(tmp_path):
    folder = Folder(tmp_path, "data")
    folder.write_shards([61, 3, 0, 39])
    return folder.path


def loader_of(data, *arguments, workers=0, context=None, is_persistent=False, **options):
    from shapewire.torch import Batches

    return torch.utils.data.DataLoader(
        Batches(data, *arguments, **options),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=is_persistent,
    )


def stateful_loader_of(data, *arguments, workers, snapshot_every=1, **options):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(
        loader_of(data, *arguments, **options).dataset,
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
        snapshot_every_n_steps=snapshot_every,
    )


def epoch_of(data, epoch):
    """Its batches of 10 with a seed of 1, in any order."""
    return as_a_set(data.batches(10, 1, range(epoch, epoch + 1)))


def as_a_set(batches):
    return sorted(batch["n"].tolist() for batch in batches)


def train(source, folder, steps=None):
    """What each of two ranks printed. After that many steps, both are killed."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with ExitStack() as stack:
        ranks = []
        for rank in range(2):
            command = [
                sys.executable,
                ROOT / "tests/pytorch/rank.py",
                source,
                folder,
                rank,
                steps or -1,
            ]
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, env=environment, process_group=0
            )
            ranks.append(stack.enter_context(process))
            stack.callback(kill_with_workers, process)
        if steps:
            return [[json.loads(rank.stdout.readline()) for _ in range(steps)] for rank in ranks]
        printed = [list(map(json.loads, rank.stdout)) for rank in ranks]
        assert [rank.wait() for rank in ranks] == [0, 0]
        return printed


def kill_with_workers(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.timeout(400)
def test_two_ranks_finish_two_epochs_and_resume_exactly_after_a_kill(uneven, tmp_path):
    whole = train(uneven, tmp_path / "whole")
    assert [len(steps) for steps in whole] == [14, 14]
    epochs = [
        [n for steps in whole for at, batch in steps if at == e for n in batch] for e in (0, 1)
    ]
    assert [len(set(epoch)) for epoch in epochs] == [len(epoch) for epoch in epochs] == [103, 103]
    assert epochs[0] != epochs[1]
    # Within an epoch, at its very end, and within the next.
    lives = [train(uneven, tmp_path / "killed", steps) for steps in (3, 4, 2, None)]
    assert [[step for life in lives for step in life[rank]] for rank in range(2)] == whole


@pytest.mark.parametrize(("workers", "context"), [(0, None), (3, "fork"), (2, "spawn")])
def test_workers_leave_no_record_out_and_follow_the_epoch(local, uneven, workers, context):
    data = local.dataset(uneven, NUMBER)
    loader = loader_of(data, 10, 1, workers=workers, context=context, is_persistent=workers > 0)
    for epoch in (0, 3):
        loader.dataset.set_epoch(epoch)
        wanted = data.batches(10, 1, epochs=range(epoch, epoch + 1))
        batches = [batch["n"].tolist() for batch in loader]
        assert sorted(batches) == sorted(batch["n"].tolist() for batch in wanted)
        assert len(batches) == len(loader) == 11


def test_batches_that_were_sent_to_a_rank_take_that_ranks_shard(local, uneven, monkeypatch):
    data = local.dataset(uneven, NUMBER)
    sent = pickle.dumps(loader_of(data, 10).dataset)  # By a launcher, which is in no group.
    with monkeypatch.context() as in_group:
        in_group.setattr(torch.distributed, "is_initialized", lambda: True)
        in_group.setattr(torch.distributed, "get_rank", lambda: 1)
        in_group.setattr(torch.distributed, "get_world_size", lambda: 2)
        batches = pickle.loads(sent)
        assert numbers(batches) == list(range(51, 102))
        for_worker = pickle.dumps(batches)
    assert numbers(pickle.loads(for_worker)) == list(range(51, 102))


def test_the_persistent_workers_of_a_copy_follow_the_epoch(local, uneven):
    data = local.dataset(uneven, NUMBER)
    batches = pickle.loads(pickle.dumps(loader_of(data, 10, 1).dataset))
    loader = torch.utils.data.DataLoader(
        batches, None, num_workers=1, multiprocessing_context="fork", persistent_workers=True
    )
    for epoch in (0, 1):
        batches.set_epoch(epoch)
        assert numbers(loader) == numbers(data.batches(10, 1, range(epoch, epoch + 1)))


def test_every_kind_of_column_is_converted(local, tmp_path):
    tensor = sw.to_tensor_proto(np.array([[1.5], [2]], ml_dtypes.bfloat16))
    (tmp_path / "file").write_bytes(
        tfrecord([example(f=[1.5], s=[b"a"], w=[b"b"], r=[1, 2], t=[tensor])] * 2)
    )
    features = {"f": "bf16[]", "s": "string[]", "w": "string[?]", "r": "u16[?]"}
    features = {name: sw.Feature(shape) for name, shape in features.items()}
    data = local.dataset(
        tmp_path / "file", features | {"t": sw.Feature("bf16[?,?]", "tensor_proto")}
    )
    (batch,) = loader_of(data, 2, workers=1)
    assert (batch["f"].dtype, batch["f"].tolist()) == (torch.bfloat16, [1.5, 1.5])
    assert (batch["s"], batch["w"]) == ([b"a", b"a"], [[b"b"], [b"b"]])
    assert (batch["r"].values.dtype, batch["r"].tolist()) == (torch.uint16, [[1, 2], [1, 2]])
    assert [(row.dtype, row.tolist()) for row in batch["t"]] == [(torch.bfloat16, [[1.5], [2]])] * 2


def test_a_dataloader_reads_each_batch_of_indices_in_one_call(server, data_root):
    source = Folder(data_root, "map-style").write_shards([25, 25])

    def calls():
        return server.metrics().get('shapewire_calls_total{code="OK",method="TakeRecords"}', 0)

    with sw.connect(server.address) as client:
        before, data = calls(), client.dataset(source, NUMBER)
        loader = torch.utils.data.DataLoader(data, batch_size=10, shuffle=True)
        assert sorted(numbers(loader)) == list(range(50))
    wait_until(lambda: calls() == before + 5)


def test_the_example_learns():
    command = [sys.executable, "examples/train_rlds.py", SAMPLES / "tfds/rlds_robot"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert float(lines[-1].split()[-1]) < float(lines[0].split()[-1]) / 2


def test_a_position_that_cannot_be_right_is_refused(local, uneven):
    data = local.dataset(uneven, NUMBER)
    alone, with_worker = loader_of(data, 10, 1), loader_of(data, 10, 1, workers=1)
    next(iter(alone)), next(iter(with_worker))
    with pytest.raises(sw.FailedPreconditionError, match="StatefulDataLoader"):
        with_worker.dataset.state_dict()
    state = alone.dataset.state_dict()
    alone.dataset.load_state_dict(state)
    assert len(list(alone)) == 10
    ended = alone.dataset.state_dict()
    alone.dataset.set_epoch(1)
    for wrong, message in [(state, "middle of epoch 0"), (ended | {"seed": 9}, "seed was 9")]:
        alone.dataset.load_state_dict(wrong)
        with pytest.raises(sw.InvalidArgumentError, match=message):
            iter(alone)
    alone.dataset.load_state_dict(ended)
    assert [as_a_set(alone), as_a_set(alone)] == [epoch_of(data, 1), epoch_of(data, 2)]


@pytest.mark.parametrize(
    ("workers", "context", "is_persistent"),
    [(0, None, False), (3, "fork", False), (2, "fork", True), (2, "spawn", True)],
)
def test_each_pass_is_the_next_epoch(local, uneven, workers, context, is_persistent):
    data = local.dataset(uneven, NUMBER)
    loader = loader_of(data, 10, 1, workers=workers, context=context, is_persistent=is_persistent)
    for epoch in range(2):
        torch.manual_seed(0)  # So the loader gives its workers the same seeds for each pass.
        assert as_a_set(loader) == epoch_of(data, epoch)
    next(iter(loader))
    assert as_a_set(loader) == epoch_of(data, 3)
    loader.dataset.set_epoch(7)
    assert [as_a_set(loader), as_a_set(loader)] == [epoch_of(data, 7), epoch_of(data, 8)]


def test_two_passes_at_once_are_two_whole_epochs(local, uneven):
    data = local.dataset(uneven, NUMBER)
    loader = loader_of(data, 10, 1, workers=3, context="fork")
    passes = [iter(loader), iter(loader)]
    assert sorted(map(as_a_set, passes)) == sorted([epoch_of(data, 0), epoch_of(data, 1)])


def test_ranks_that_inherit_the_batches_count_their_own_passes(local, uneven):
    data = local.dataset(uneven, NUMBER)
    loader = loader_of(data, 10, 1, workers=2, context="fork")
    loader.dataset.set_epoch(4)
    context = torch.multiprocessing.get_context("fork")
    for _ in range(2):
        seen = context.SimpleQueue()
        rank = context.Process(target=lambda to: to.put(as_a_set(loader)), args=[seen])
        rank.start()
        assert seen.get() == epoch_of(data, 4)
        rank.join()


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_with_no_seed_workers_keep_the_file_order(client, data_root, tmp_path, workers):
    data = client.dataset(Folder(data_root, tmp_path.name).write_shards([61, 3, 39]), NUMBER)
    assert numbers(loader_of(data, 10, workers=workers, context="fork")) == list(range(103))


@pytest.mark.parametrize(("batch_size", "lengths"), [(4, 4), (6, 3), (13, 1)])
def test_ranks_evaluate_each_record_once_in_as_many_steps(local, uneven, batch_size, lengths):
    data = local.dataset(uneven, NUMBER)
    loaders = [loader_of(data, batch_size, shard=(rank, 8)) for rank in range(8)]
    assert {(len(loader), len(list(loader))) for loader in loaders} == {(lengths, lengths)}
    assert sorted(n for loader in loaders for n in numbers(loader)) == list(range(103))


@pytest.mark.parametrize("names_the_epoch", [True, False])
@pytest.mark.parametrize(("workers", "snapshot_every"), [(0, 1), (2, 1), (2, 4)])
def test_a_save_between_epochs_goes_on_with_the_next(
    local, uneven, workers, snapshot_every, names_the_epoch
):
    data = local.dataset(uneven, NUMBER)
    first, second = (
        stateful_loader_of(data, 10, 1, workers=workers, snapshot_every=snapshot_every)
        for _ in range(2)
    )
    list(first), list(first)
    second.load_state_dict(first.state_dict())
    if names_the_epoch:
        second.dataset.set_epoch(2)
    assert [as_a_set(second), as_a_set(second)] == [epoch_of(data, 2), epoch_of(data, 3)]


@pytest.mark.parametrize("seed", [None, 1])
def test_a_save_within_an_epoch_goes_on_in_the_same_order(local, uneven, seed):
    data = local.dataset(uneven, NUMBER)
    first, second = (stateful_loader_of(data, 10, seed, workers=2) for _ in range(2))
    list(first)
    rest = iter(first)
    next(rest), next(rest), next(rest)
    second.load_state_dict(first.state_dict())
    assert numbers(second) == numbers(rest)
    assert numbers(second) == numbers(first)


@pytest.mark.parametrize("seed", [None, 1])
def test_a_loaders_state_of_format_1_goes_on_as_it_did(local, uneven, seed):
    pinned = json.loads((DATA / "states" / "1-in-a-loader.json").read_text())[str(seed)]
    loader = stateful_loader_of(local.dataset(uneven, NUMBER), 5, seed, shard=(0, 2), workers=2)
    loader.load_state_dict(pinned["state"])
    loader.dataset.set_epoch(1)
    assert [batch["n"].tolist() for batch in loader] == pinned["batches"]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_moves_the_state_past_no_batch(local, uneven):
    batches = loader_of(local.dataset(uneven, NUMBER), 40).dataset
    for step in itertools.count():
        rest = iter(batches)
        next(rest)
        if interrupt_at(step, rest.__next__):
            break
        assert batches.state_dict()["batch"] == 1
        assert numbers(rest) == list(range(40, 103))
    assert step > 20


@pytest.mark.parametrize("workers", [0, 1])
def test_a_ragged_column_is_padded_as_a_tensor(local, tmp_path, workers):
    (tmp_path / "file").write_bytes(
        tfrecord([example(f=[1.5], r=[1, 2]), example(f=[2.0, 3.0], r=[3])])
    )
    data = local.dataset(tmp_path / "file", {"f": sw.Feature("bf16[?]"), "r": sw.Feature("s32[?]")})
    (batch,) = loader_of(data, 2, workers=workers)
    floats, numbers = batch["f"].to_padded(), batch["r"].to_padded(fill=-1, length=3)
    assert (floats.dtype, floats.tolist()) == (torch.bfloat16, [[1.5, 0], [2, 3]])
    assert (numbers.dtype, numbers.tolist()) == (torch.int32, [[1, 2, -1], [3, -1, -1]])


def test_a_persistent_worker_that_runs_ahead_takes_no_other_workers_place(local, uneven):
    """Worker 0 starts the second pass before worker 1 has started the first."""
    from shapewire.torch import Batches

    data, is_ahead = (
        local.dataset(uneven, NUMBER),
        torch.multiprocessing.get_context("fork").Event(),
    )

    class Telling(Batches):
        def __iter__(self):
            has_passed, batches = self._current, super().__iter__()
            if has_passed:
                is_ahead.set()
            return batches

    loader = torch.utils.data.DataLoader(
        Telling(data, 10, 1),
        batch_size=None,
        num_workers=2,
        multiprocessing_context="fork",
        persistent_workers=True,
        worker_init_fn=lambda worker: worker and is_ahead.wait(),
    )
    next(iter(loader))
    assert as_a_set(loader) == epoch_of(data, 1)


def test_workers_give_each_step_once_as_tensors(local):
    data = local.dataset(SAMPLES / "tfds/rlds_robot", split="train")
    steps = data.steps({"steps/observation/image": [-1, 0]}).decode()
    batches = list(loader_of(steps, 4, 1, workers=2))
    assert batches[0]["steps/observation/image"].shape == (4, 2, 8, 8, 3)
    seen = torch.cat([torch.stack([b["episode_index"], b["step_index"]], 1) for b in batches])
    lengths = [len(episode["steps/reward"]) for episode in data]
    assert sorted(seen.tolist()) == [[e, at] for e, n in enumerate(lengths) for at in range(n)]
