"""A TCP relay on loopback that cuts its connections on request."""

import math
import socket
import threading
from contextlib import suppress

import shapewire as sw
from testkit.support import wait_until


class Relay:
    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = set()
        self._remaining = {"up": math.inf, "down": math.inf}
        self._next_budget = None
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.cuts = self.refusals = 0
        self.is_down = False  # It then hangs up on every new connection.
        self.drops_replies = False
        self.ignores_next = False  # It then takes one connection, and never says a word on it.

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut_after(self, size, direction="down", then=None):
        """Drops the piece that passes `size` bytes in that direction. `then` gives later sizes."""
        self._remaining[direction], self._next_budget = size, then

    def cut(self):
        self.cuts += 1
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self.ignores_next:
                    self.ignores_next, self._ignored = False, near
                    continue
                if self.is_down:
                    self.refusals += 1
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                for pair in ((near, far, "up"), (far, near, "down")):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(pair[0])
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink, direction):
        with source, suppress(OSError):
            while data := source.recv(1 << 16):
                self._remaining[direction] -= len(data)
                if self._remaining[direction] < 0:
                    self._remaining[direction] = (self._next_budget or (lambda: math.inf))()
                    self.cut()
                if not (self.drops_replies and direction == "down"):
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        self._sockets.discard(source)


def lose_a_reply(relay, server, queue, threads):
    """Gives a client whose dequeue has taken an element, of which it will never hear."""
    own = sw.connect(relay.address)
    consumer = threads.submit(own.open_queue(queue.name).dequeue)
    wait_until(lambda: server.metrics()["shapewire_queue_waiters"])
    relay.drops_replies = relay.is_down = True
    queue.enqueue([7])
    relay.cut()
    relay.drops_replies = False
    return own, consumer
