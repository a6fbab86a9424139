"""One version of an object, read in ranges: several at once, and ahead of need."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._base.limits import KIB, MIB
from shapewire._base.tasks import Pause
from shapewire._errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    UnavailableError,
    file_changed,
    quote,
)
from shapewire_server.runtime.allowance import Allowance
from shapewire_server.storage import StoredFile, Version
from shapewire_server.storage.objects.clients import Address
from shapewire_server.storage.objects.faults import explaining_faults
from shapewire_server.storage.objects.requests import await_answer, submit

_REQUEST_BYTES = 8 * MIB
_FIRST_REQUEST_BYTES = 1 * MIB
_LEAST_REQUEST_BYTES = 256 * KIB
_AHEAD_BYTES = 48 * MIB
_AHEAD_REQUESTS = 64
_ARRIVAL_BYTES = 256 * KIB  # What a request holds beside its target.
_LARGEST_UNMARKED_BYTES = 1 * MIB  # Of a file with no ETag or date, which each read fetches whole.


def version_of(meta: Mapping[str, Any]) -> Version:
    # A listing and a download spell one ETag in different ways. A web server may give none.
    mark = (meta["e_tag"] or "").removeprefix("W/").strip('"') or meta["last_modified"].isoformat()
    return Version(meta["size"], _tag_of(mark.encode()))


def current_version(name: str, address: Address) -> Version | None:
    """None if there is no such object."""
    with suppress(NotFoundError), explaining_faults(name, address.url):
        client, key = address.locate()
        if not address.url.is_web:
            return version_of(client.head(key))
        # A signature allows GET alone. The body is dropped unread, if the headers are enough.
        reply = client.get(key)
        meta = reply.meta
        if meta["e_tag"] or meta["last_modified"].timestamp():  # For no date, obstore gives 1970.
            return version_of(meta)
        if meta["size"] > _LARGEST_UNMARKED_BYTES:
            raise FailedPreconditionError(
                f"{quote(name, 200)}: the server gives neither ETag nor Last-Modified, so parts of "
                f"two versions could be mixed; download it first, since it has {meta['size']} "
                f"bytes and only {_LARGEST_UNMARKED_BYTES} are read whole"
            )
        return _version_by_content(reply.bytes())
    return None


def _version_by_content(content: Bytes) -> Version:
    """For a file with no ETag or date. Its tag is negative, which tells any reader so."""
    return Version(len(content), ~_tag_of(content))


def _tag_of(mark: Bytes) -> int:
    return int.from_bytes(hashlib.sha256(mark).digest()[:8]) >> 1


class _Request(NamedTuple):
    size: int
    # Gives the bytes for the job, or None if they are only a part of its target.
    run: Callable[[_Interest], ByteArray | None]


class _Interest:
    """Whether anybody still wants some requests. An Event's lock might be held at a fork."""

    is_lost = False


class ObjectFile(StoredFile):
    """Opening it costs no request. Each reply is checked to be of this version."""

    is_remote = True

    def __init__(self, name: str, address: Address, version: Version) -> None:
        self.name = name
        self.identity = address.identity
        self.version = version
        self._address = address
        self._is_known_by_content = version.tag < 0

    def read_into(self, offset: int, target: ByteArray) -> None:
        for pause in filter(None, self.read(offset, target)):
            await_answer(pause)

    def fill(self, ranges: Iterable[tuple[int, ByteArray]]) -> Iterator[ByteArray | Pause]:
        def fetch_part(
            offset: int, target: ByteArray, at: int, interest: _Interest
        ) -> ByteArray | None:
            self._fetch(offset + at, target[at : at + _REQUEST_BYTES], interest)
            return target if at + _REQUEST_BYTES >= len(target) else None

        requests = (
            _Request(min(len(target), _REQUEST_BYTES), partial(fetch_part, offset, target, at))
            for offset, target in ranges
            for at in range(0, max(1, len(target)), _REQUEST_BYTES)
        )
        return _results(requests, lambda: True)

    def bytes_ahead(self, allowance: Allowance) -> int:
        return min(_AHEAD_BYTES, allowance.spare)

    def blocks(
        self, start: int, allowance: Allowance, stop: int | None = None
    ) -> Iterator[ByteArray | Pause]:
        def fetch_block(at: int, size: int, interest: _Interest) -> ByteArray:
            try:
                return allowance.adopt_held(self._fetch_block(at, size, interest))
            except BaseException:
                allowance.release(size)
                raise

        def requests(at: int, end: int) -> Iterator[_Request]:
            size = _FIRST_REQUEST_BYTES  # Small, so that the first block arrives soon.
            while at < end:
                size = min(size, end - at, max(_LEAST_REQUEST_BYTES, allowance.spare // 4))
                allowance.hold(size)
                yield _Request(size, partial(fetch_block, at, size))
                at, size = at + size, min(4 * size, _REQUEST_BYTES)

        wanted = requests(start, self.version.size if stop is None else stop)
        return _results(wanted, lambda: allowance.spare > _LEAST_REQUEST_BYTES)

    def _fetch_block(self, offset: int, size: int, interest: _Interest) -> memoryview:
        """Gives obstore's own buffer, which spares a copy. After a broken reply, uses `_fetch`."""
        if not interest.is_lost and not self._is_known_by_content:
            with (
                suppress(UnavailableError, InvalidArgumentError),
                self._reply(offset, offset + size) as reply,
            ):
                if len(block := memoryview(reply.bytes())) == size:
                    return block
        target = allocate(size)
        self._fetch(offset, target, interest)
        return target.data

    def _fetch(self, offset: int, target: ByteArray, interest: _Interest) -> None:
        """Asks again for the rest after each broken reply, for as long as some bytes arrive."""
        if self._is_known_by_content:
            if len(target) and not interest.is_lost:
                target[:] = self._fetch_whole()[offset : offset + len(target)]
            return
        done = 0
        while done < len(target) and not interest.is_lost:
            done_before = done
            try:
                with self._reply(offset + done, offset + len(target)) as reply:
                    for chunk in reply.stream(_ARRIVAL_BYTES):
                        target[done : done + len(chunk)] = view_bytes(chunk)
                        done += len(chunk)
                        if interest.is_lost:
                            return
                if done < len(target):
                    raise UnavailableError(
                        f"{quote(self.name, 200)}: the store's reply ended early", retryable=True
                    )
            except (UnavailableError, InvalidArgumentError):
                if done == done_before:
                    # A new version shows as a break that obstore cannot mend, or as a bad range.
                    self._check(current_version(self.name, self._address) or self.version)
                    raise

    def _fetch_whole(self) -> ByteArray:
        with explaining_faults(self.name, self._address.url):
            client, key = self._address.locate()
            reply = client.get(key)
            if (size := reply.meta["size"]) != self.version.size:
                raise file_changed(self.name, self.version.size, size)
            content = reply.bytes()
        self._check(_version_by_content(content))
        return view_bytes(content)

    @contextmanager
    def _reply(self, start: int, stop: int) -> Iterator[Any]:
        with explaining_faults(self.name, self._address.url):
            client, key = self._address.locate()
            is_whole = stop - start == self.version.size  # Any web server can give that.
            reply = client.get(key, options={} if is_whole else {"range": (start, stop)})
            self._check(version_of(reply.meta))
            yield reply

    def _check(self, version: Version) -> None:
        if version != self.version:
            raise file_changed(self.name, self.version.size, version.size)


def _results(
    requests: Iterator[_Request], may_go_ahead: Callable[[], bool]
) -> Iterator[ByteArray | Pause]:
    """Sends requests ahead, and gives their results in order. Dropping it cancels the rest."""
    interest = _Interest()
    sent: deque[tuple[int, Future[ByteArray | None]]] = deque()
    sent_bytes = 0

    def has_room() -> bool:
        return sent_bytes < _AHEAD_BYTES and len(sent) < _AHEAD_REQUESTS and may_go_ahead()

    try:
        while True:
            while (not sent or has_room()) and (request := next(requests, None)):
                sent.append((request.size, submit(partial(request.run, interest))))
                sent_bytes += request.size
            if not sent:
                return
            size, future = sent.popleft()
            if not future.done():
                yield future
            sent_bytes -= size
            yield future.result()
    finally:
        interest.is_lost = True
