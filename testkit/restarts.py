"""A server with stored queues that is stopped or killed, and started again at the same address."""

import signal
from contextlib import ExitStack, contextmanager

import shapewire as sw
from testkit.support import serving


class Restartable:
    def __init__(self, folder, flags, address):
        self.folder = folder / "queues"
        self.address = address or f"unix:{folder}/socket"
        self.client = sw.connect(self.address, retries=0)
        self._flags = "--listen", self.address, "--queue-dir", self.folder, *flags
        self._running = ExitStack()

    def start(self, *flags):
        flags = *self._flags, "--metrics-listen", "127.0.0.1:0", *flags
        self.server = self._running.enter_context(serving(*flags))

    def stop(self, how=signal.SIGKILL):
        self.server.process.send_signal(how)
        assert self.server.process.wait(20) == (-how if how == signal.SIGKILL else 0)
        self._running.close()

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    def metric(self, name):
        return self.server.metrics()[f"shapewire_{name}"]


@contextmanager
def storing(folder, *flags, address=None):
    restartable = Restartable(folder, flags, address)
    with restartable._running, restartable.client:
        restartable.start()
        yield restartable
