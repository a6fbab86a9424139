"""An HTTP proxy on loopback that notes each request, and spoils or holds up those it is told to."""

import http.client
import math
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    range: range | None

    @property
    def is_listing(self):
        return "list-type=2" in self.path


class Gateway(ThreadingHTTPServer):
    """
    Attributes:
        before: Hears of each request. It may wait, or return a status and a body to answer with.
        cut_after: Gives, for each request, how much of the body to send before hanging up.
        hidden: Headers that are dropped, in both directions.
    """

    request_queue_size = 512

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target = target
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.cuts = []
        self.before = lambda request: None
        self.cut_after = lambda request: math.inf
        self.hidden = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def bytes_asked(self):
        return sum(len(request.range or ()) for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        gateway = self.server
        first, _, last = self.headers.get("Range", "").removeprefix("bytes=").partition("-")
        wanted = range(int(first), int(last) + 1) if first else None
        request = Request(self.command, self.path, wanted)
        gateway.requests.append(request)
        if answer := gateway.before(request):
            status, body = answer
            headers = {"Content-Length": str(len(body))}
        else:
            with closing(http.client.HTTPConnection(gateway.target)) as store:
                store.request(self.command, self.path, headers=self._shown(self.headers))
                reply = store.getresponse()
                status, headers, body = reply.status, self._shown(reply.headers), reply.read()
            if headers.pop("Transfer-Encoding", None):
                headers["Content-Length"] = str(len(body))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if len(body) > (limit := gateway.cut_after(request)):
            gateway.cuts.append(request)
            body, self.close_connection = body[:limit], True
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_PUT = do_GET

    def _shown(self, headers):
        return {k: v for k, v in headers.items() if k.lower() not in self.server.hidden}
