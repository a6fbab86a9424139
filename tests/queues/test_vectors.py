import numpy as np
import pytest

import shapewire as sw
from testkit.support import vectors


def open_queue(client, name, spec):
    seed = spec["seed"] * 1000 + spec["seed2"] or None if "seed" in spec else None
    described = spec["dtypes"], spec["shapes"], spec["capacity"], spec["kind"]
    return client.queue(name, *described, spec.get("min_after_dequeue", 0), seed)


def to_array(tensor):
    if tensor["dtype"] == "string":
        return np.array([text.encode() for text in tensor["values"]], object).reshape(
            tensor["dims"]
        )
    return np.array(tensor["values"], tensor["dtype"]).reshape(tensor["dims"])


def perform(client, queue, step):
    """Returns the status's name, and the result or else the error."""
    timeout = 0.01 if step["status"] == "DEADLINE_EXCEEDED" else 20
    arguments = [step[key] for key in ("n", "cancel_pending_enqueues") if key in step]
    if "components" in step:
        arguments = [list(map(to_array, step["components"]))]
    try:
        if step["op"] == "open":
            return "OK", open_queue(client, queue.name, step["queue"])
        return "OK", getattr(queue, step["op"])(*arguments, timeout=timeout)
    except sw.Error as error:
        return error.code.name, error


def rows(arrays, stacked):
    lists = [np.asarray(array).tolist() for array in arrays]
    return list(zip(*lists, strict=True)) if stacked else [tuple(lists)]


@vectors("queues")
def test_queues_behave_as_in_tensorflow(client, name, case):
    if case.get("error"):
        with pytest.raises(sw.InvalidArgumentError):
            open_queue(client, name, case["queue"])
        return
    queue, kind = open_queue(client, name, case["queue"]), case["queue"]["kind"]
    queued = []
    for step in case["steps"]:
        if "quirk" in case and step["op"].startswith("dequeue"):
            return check_what_tensorflow_gets_wrong(client, queue, kind, step, queued)
        status, result = perform(client, queue, step)
        assert status == step["status"], (step, result)
        if "components" in step and status != "INVALID_ARGUMENT":
            offered = rows(map(to_array, step["components"]), step["op"] == "enqueue_many")
            queued += offered if status == "OK" else offered[: result.enqueued]
        elif step["op"].startswith("dequeue") and status == "OK":
            wanted = list(map(to_array, step["result"]))
            got = list(map(np.asarray, result))
            assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in wanted]
            if kind == "random_shuffle":
                for row in rows(got, "n" in step):
                    queued.remove(row)
            else:
                assert rows(got, False) == rows(wanted, False)
        elif "result" in step:
            assert result == step["result"]


def check_what_tensorflow_gets_wrong(client, queue, kind, step, queued):
    """From its first dequeue on, such a case loses elements or reorders ties. We do neither."""
    if step["status"] == "DEADLINE_EXCEEDED":
        assert perform(client, queue, step)[0] == "DEADLINE_EXCEEDED"
    assert queue.size() == len(queued) > 0
    queue.close(cancel_pending_enqueues=True)
    got = rows(queue.dequeue_up_to(len(queued) + 1), True)
    if kind == "random_shuffle":
        assert sorted(got) == sorted(queued)
    else:
        assert got == (sorted(queued, key=lambda row: row[0]) if kind == "priority" else queued)
