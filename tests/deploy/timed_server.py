"""Runs the `shapewire` command with timers that a test controls.

SIGUSR1 moves the event loop's clock and long timers on by an hour, and is answered with a line.

gRPC's own timers are out of reach, so they are short instead: it pings every second, and where the
server sets no limit on the wait for an answer, the limit is one second and not gRPC's minute.
With PING_TIMEOUT_MS, that variable is the limit, whatever the server sets.
"""

import asyncio
import os
import signal
import sys

import grpc
import uvloop

from shapewire._base import limits
from shapewire.cli import main

HOUR = 3600
SHORT_DEFAULTS = {"grpc.http2.ping_timeout_ms": 1000, "grpc.keepalive_timeout_ms": 1000}

call_later, make_server = uvloop.Loop.call_later, grpc.aio.server
long_timers = []
loop_time, skipped_seconds = uvloop.Loop.time, []


def noting_call_later(loop, delay, callback, *arguments, context=None):
    timer = call_later(loop, delay, callback, *arguments, context=context)
    if delay > HOUR / 4:
        long_timers.append((timer, delay, lambda: timer.cancelled() or callback(*arguments)))
    return timer


def skipping_time(loop):
    return loop_time(loop) + sum(skipped_seconds)


def skip_an_hour():
    skipped_seconds.append(HOUR)
    running = [(timer, left - HOUR, fire) for timer, left, fire in long_timers]
    long_timers[:] = [(timer, left, fire) for timer, left, fire in running if left > 60]
    for _, left, fire in running:
        if left <= 60:
            asyncio.get_running_loop().call_later(max(0, left), fire)
    print("skipped", flush=True)


def make_timed_server(options):
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, skip_an_hour)
    options = SHORT_DEFAULTS | dict(options)
    if limit := os.environ.get("PING_TIMEOUT_MS"):
        options["grpc.http2.ping_timeout_ms"] = int(limit)
    return make_server(options=list(options.items()))


limits.KEEPALIVE_SECONDS = 1
uvloop.Loop.call_later, uvloop.Loop.time = noting_call_later, skipping_time
grpc.aio.server = make_timed_server
sys.exit(main())
