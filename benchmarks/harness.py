"""Timing, and the processes that the workloads talk to."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

import shapewire as sw

OURS = "shapewire"
LOCAL, REMOTE = "local", "remote"  # With no address, and through a server on loopback TCP.
ENOUGH_SECONDS = 20


class Seconds(float):
    """Wall time. `cpu` is what this process and its servers spent meanwhile."""

    cpu: float


@dataclass
class Row:
    title: str
    amount: float  # Of work in one run, in the numerator of `unit`.
    unit: str
    peer: str
    target: float | None
    seconds: dict  # The median for each contender.
    notes: list = field(default_factory=list)

    def rate(self, name):
        return self.amount / self.seconds[name]

    @property
    def ratio(self):
        return self.seconds[self.peer] / self.seconds[OURS]


def both_ways(title, amount, unit, seconds, peers, targets, limits=(None, None)):
    """A row for LOCAL and one for REMOTE. The last three arguments have an item for each.

    A limit is a contender that does only the part of the work that we cannot avoid.
    """
    for way, peer, target, limit in zip((LOCAL, REMOTE), peers, targets, limits, strict=True):
        own = {OURS: seconds[way]} | {name: seconds[name] for name in (peer, limit) if name}
        yield Row(f"{title}, {way}", amount, unit, peer, target, own)


def race(contenders, rounds):
    """Each contender is (run, check). They take turns, so the machine's moods fall on all alike.

    The first round warms up and is not counted. Every result is checked, off the clock. Long rounds
    even out the noise by themselves, so none starts once ENOUGH_SECONDS have been counted.
    """
    wall, cpu = ({name: [] for name in contenders} for _ in range(2))
    for _ in range(rounds + 1):
        for name, (run, check) in contenders.items():
            servers = psutil.Process().children()
            cpu_before, started = _cpu_seconds(servers), time.perf_counter()
            result = run()
            wall[name].append(time.perf_counter() - started)
            cpu[name].append(_cpu_seconds(servers) - cpu_before)
            if not check(result):
                raise AssertionError(f"{name} gave a wrong result")
            del result
        if sum(sum(seconds[1:]) for seconds in wall.values()) > ENOUGH_SECONDS:
            break
    medians = {name: Seconds(statistics.median(seconds[1:])) for name, seconds in wall.items()}
    for name, median in medians.items():
        median.cpu = statistics.mean(cpu[name][1:])  # A server's is counted in steps of 10 ms.
    return medians


def draining(start, pick, is_right):
    """A contender that goes through an iterator, and keeps what `pick` takes from each item.

    The iterator is dropped off the clock. Dropping one of tf.data's waits for its autotuner to
    wake, which can take as long again as the read.
    """

    def run():
        iterator = start()
        return np.concatenate([pick(item) for item in iterator]), iterator

    return run, lambda result: is_right(result[0])


def _cpu_seconds(servers):
    return time.process_time() + sum(sum(server.cpu_times()[:2]) for server in servers)


def in_a_new_process(workload, scale, rounds):
    """So that one workload's imports, threads and heap cannot help or hurt the next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_measure, workload, scale, rounds).result()


def _measure(workload, scale, rounds):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["SHAPEWIRE_CACHE_DIR"] = os.environ["XDG_STATE_HOME"] = cache
        return list(workload(Path(folder), scale, rounds))


@contextmanager
def process(*arguments):
    """A Python module that prints its address. Gives the address and the process id."""
    command = [sys.executable, "-m", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as child:
        try:
            yield child.stdout.readline().split()[-1], child.pid
        finally:
            child.kill()


def server(*flags):
    return process("shapewire", "serve", "--listen", "127.0.0.1:0", *flags)


@contextmanager
def client_of(*flags):
    with server(*flags) as (address, _), sw.connect(address) as client:
        yield client


@contextmanager
def beside_a_busy_thread():
    """Pure Python, so that it gives up the GIL only when it is made to."""
    is_over = threading.Event()

    def spin():
        while not is_over.is_set():
            sum(range(100))

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
