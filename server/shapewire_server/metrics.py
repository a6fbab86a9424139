"""Prometheus metrics. Queues' names are the only labels that callers choose, and are bounded."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from shapewire._base.options import QUEUE_KINDS
from shapewire._errors import FailedPreconditionError
from shapewire_server.queues.registry import Registry
from shapewire_server.rpc.dispatcher import CallRecord, Dispatcher
from shapewire_server.rpc.resources import Resources

_SECONDS_BUCKETS = (0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_MOST_NAMED_QUEUES = 256


def serve(address: str) -> str:
    """Starts the metrics server, and returns its address with the port that was bound."""
    host, _, port = address.rpartition(":")
    try:
        server, _ = prometheus.start_http_server(int(port), host.strip("[]"))
    except (OSError, ValueError) as error:
        raise FailedPreconditionError(f"cannot serve metrics on {address}: {error}") from None
    return f"{host}:{server.server_port}"


def watch_calls(dispatcher: Dispatcher, resources: Resources) -> None:
    pool, budget = resources.pool, resources.budget
    _gauge("calls_running", "Calls in progress.", lambda: len(dispatcher.running))
    _gauge("workers", "Decoding threads.", lambda: pool.size)
    _gauge("workers_busy", "Threads that are running a job.", lambda: pool.busy)
    _gauge("jobs_queued", "Jobs waiting for a thread.", lambda: pool.queued)
    _gauge("memory_limit_bytes", "--memory-bytes.", lambda: budget.total)
    _gauge("memory_used_bytes", "What calls hold of it.", lambda: budget.used)
    _gauge("memory_waiters", "Calls waiting for memory.", lambda: budget.waiting)
    calls = prometheus.Counter("shapewire_calls", "Finished calls.", ["method", "code"])
    seconds = prometheus.Histogram(
        "shapewire_call_seconds",
        "Time per call, waits included.",
        ["method"],
        buckets=_SECONDS_BUCKETS,
    )
    received = prometheus.Counter("shapewire_received_bytes", "Request bytes.", ["method"])
    sent = prometheus.Counter("shapewire_sent_bytes", "Reply bytes.", ["method"])

    def observe(call: CallRecord) -> None:
        calls.labels(call.method, call.code).inc()
        seconds.labels(call.method).observe(call.seconds)
        received.labels(call.method).inc(call.bytes_received)
        sent.labels(call.method).inc(call.bytes_sent)

    dispatcher.observers.append(observe)


def watch_queues(queues: Registry) -> None:
    tracker = queues.tracker
    _gauge("queues", "Queues that exist.", lambda: sum(1 for _ in queues))
    _gauge("queue_limit_bytes", "--queue-bytes.", lambda: queues.memory.total)
    _gauge("queue_used_bytes", "What elements take of it.", lambda: queues.memory.used)
    _gauge("queue_waiters", "Calls waiting on a queue.", lambda: queues.waiting_calls.count)
    depth = prometheus.Gauge("shapewire_queue_elements", "Elements in all queues.", ["kind"])
    for kind in QUEUE_KINDS:
        depth.labels(kind).set_function(functools.partial(_depth, queues, kind))
    prometheus.REGISTRY.register(_Depths(queues))
    _gauge("queue_stored_bytes", "Elements on disk.", lambda: tracker.persistence.stored_bytes)
    _gauge("queue_file_bytes", "The queues' files.", lambda: tracker.persistence.file_bytes())
    commits = prometheus.Histogram(
        "shapewire_queue_commit_seconds", "Time per transaction.", buckets=_SECONDS_BUCKETS
    )
    queues.commit_observers.append(commits.observe)


class _Depths(Collector):
    """Gives each of the oldest queues a series, which ends with it. The rest share one."""

    def __init__(self, queues: Registry) -> None:
        self._queues = queues

    def collect(self) -> Iterator[GaugeMetricFamily]:
        depths = GaugeMetricFamily("shapewire_queue_depth", "A queue's elements.", labels=["queue"])
        queues = self._queues.oldest_first()
        for queue in queues[:_MOST_NAMED_QUEUES]:
            depths.add_metric([queue.name], queue.size)
        depths.add_metric([""], sum(queue.size for queue in queues[_MOST_NAMED_QUEUES:]))
        yield depths


def _gauge(name: str, text: str, read: Callable[[], float]) -> None:
    prometheus.Gauge(f"shapewire_{name}", text).set_function(read)


def _depth(queues: Registry, kind: str) -> int:
    return sum(queue.size for queue in queues if queue.spec.kind == kind)
