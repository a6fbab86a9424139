"""What a second worker gives a server, and what a second replica gives, for calls of two sizes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.harness import OURS, Row, race, server
from benchmarks.small_calls import Load, compressed

ONE = "one replica of one worker"
LAYOUTS = {ONE: (1, 1), "two workers": (1, 2), "two replicas": (2, 1)}


def capacity(folder, scale, rounds):
    if scale > 1:
        return
    for title, call, calls in [
        ("Small calls", compressed(8, 256), 4000),
        ("Calls that decode 1 MiB", compressed(64, 16 << 10), 400),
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


def _together(loads):
    def run():
        with ThreadPoolExecutor() as threads:
            return list(threads.map(Load.run, loads))

    return run, lambda reports: all(map(Load.check, loads, reports))
