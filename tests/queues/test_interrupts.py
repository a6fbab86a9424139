"""Ctrl-C at any moment of a blocking call."""

import gc
import sys

import numpy as np
import pytest

import shapewire as sw
from testkit.interrupts import interrupt_at


def test_grpc_never_runs_on_the_thread_that_ctrl_c_can_hit(server, name):
    files = set()
    gc.collect()  # Or the finished calls of earlier tests might be collected meanwhile.
    with sw.connect(server.address) as client:
        queue = client.queue(name, ["u8"])
        sys.setprofile(
            lambda frame, *_: files.add((frame.f_code.co_filename, frame.f_code.co_name))
        )
        try:
            queue.enqueue([np.zeros(3 << 20, "u1")])
            queue.dequeue()
            with pytest.raises(sw.DeadlineExceededError):
                queue.dequeue(timeout=0)
            queue.close()
            client.close()
        finally:
            sys.setprofile(None)
    assert any("blocking_transport" in file for file, _ in files)
    assert not {found for found in files if "/grpc/" in found[0] or "threading.py" in found[0]}


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("way", ["dequeue", "iterate"])
def test_an_interrupt_at_any_place_returns_the_element_or_puts_it_back(server, name, way):
    with sw.connect(server.address) as client:
        queue, got = client.queue(name, ["s32"], [[]]), []
        queue.enqueue_many([range(2000)])

        def first_of_a_loop():
            for element in queue:
                return element

        for step in range(400):
            got += interrupt_at(step, queue.dequeue if way == "dequeue" else first_of_a_loop) or ()
            got += queue.dequeue()
        assert 400 < len(got) < 750  # The later steps lie past the call's end.
        assert got == list(range(len(got)))
