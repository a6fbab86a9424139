"""Wherever Ctrl-C lands in a call with no address, the client goes on as if it had not."""

import gc
import itertools

import pytest

from testkit.datasets_on_disk import NUMBER
from testkit.interrupts import interrupt_at
from testkit.support import in_process
from testkit.tfrecords import example, tfrecord

pytestmark = [
    pytest.mark.filterwarnings("ignore:coroutine .* was never awaited"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


def test_an_interrupt_at_any_place_gives_the_calls_memory_back():
    # There is room for one call, so the next shows that the last gave its memory back.
    with in_process("--memory-bytes", "8MiB") as client:
        client.read_literal(b"\1", "u8[]")
        gc.freeze()  # So that each collection is quick.
        try:
            for step in itertools.count():
                if interrupt_at(step, lambda: client.read_literal(b"\1", "u8[]")) is not None:
                    break
                gc.collect()
                assert client.read_literal(b"\2", "u8[]", timeout=5).to_numpy() == 2
        finally:
            gc.unfreeze()
    assert step > 100


def test_batches_go_on_from_their_state_after_an_interrupt_at_any_place(tmp_path):
    path = tmp_path / "records"
    path.write_bytes(tfrecord(example(n=[n]) for n in range(4)))
    with in_process("--cache-dir", tmp_path) as client:
        data = client.dataset(path, NUMBER)
        for step in range(300):
            batches = data.batches(1)
            next(batches)
            given = 1 + (interrupt_at(step, batches.__next__) is not None)
            assert batches.state()["batch"] == given
            assert [batch["n"].item() for batch in batches] == list(range(given, 4))
