"""What a second worker gives a server, and what a second replica gives, for three kinds of call."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from benchmarks import photographs
from benchmarks.harness import OURS, Row, race, server
from benchmarks.small_calls import Load, SmallCall, compressed
from shapewire.v1 import decoder_pb2
from testkit.images import saved

ONE = "one replica of one worker"
LAYOUTS = {ONE: (1, 1), "two workers": (1, 2), "two replicas": (2, 1)}


def capacity(folder, scale, rounds):
    if scale > 1:
        return
    for title, call, calls in [
        ("Small calls", compressed(8, 256), 4000),
        ("Calls that return 1 MiB", compressed(64, 16 << 10), 400),
        ("Calls that decode 8 photos", photos(), 100),
    ]:
        with ExitStack() as servers:
            contenders = {}
            for name, (replicas, workers) in LAYOUTS.items():
                started = [
                    servers.enter_context(server("--workers", workers)) for _ in range(replicas)
                ]
                loads = [
                    Load(folder, at, call.path, call.request, calls // replicas)
                    for at, _ in started
                ]
                if not all(call.is_right(load.reply) for load in loads):
                    raise AssertionError(f"{name} gave a wrong result")
                contenders[name] = _together(loads)
            seconds = race(contenders, rounds)
        for name in list(LAYOUTS)[1:]:
            pair = {OURS: seconds[name], ONE: seconds[ONE]}
            yield Row(f"{title}, {name}", calls, "calls/s", ONE, None, pair)


def photos():
    views = list(photographs.views(8, 375, 500))
    request = decoder_pb2.DecodeImagesRequest(
        images=[saved(view, "JPEG", quality=96, subsampling=0) for view in views],
        image={"height": 75, "width": 100, "method": "RESIZE_METHOD_AREA"},
    )
    wanted = np.stack([np.asarray(view.reduce(5), int) for view in views]).ravel()

    def is_right(reply):
        data = decoder_pb2.DecodeImagesResponse.FromString(reply).tensors["images"].data
        return abs(np.frombuffer(data, np.uint8) - wanted).mean() < 2  # JPEG loses a little.

    return SmallCall("DecodeImages of 8 photos", "DecodeImages", request, is_right)


def _together(loads):
    def run():
        with ThreadPoolExecutor() as threads:
            return list(threads.map(Load.run, loads))

    return run, lambda reports: all(map(Load.check, loads, reports))
