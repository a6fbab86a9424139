"""Keeps the logins and signatures of a data set's URLs out of its pickles.

As with a client's token, only multiprocessing's own pickler passes them on. Any other pickle holds
a random ticket, which stands for them in the process that made it, and in that process's forks.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from shapewire._errors import UnauthenticatedError
from shapewire._wire.urls import without_secrets
from shapewire.v1 import datasets_pb2

_TICKETS: dict[tuple[str, ...], bytes] = {}


class SignedUrls:
    """The whole URLs of a description's excerpts. Make one with `take_from`."""

    def __init__(self, urls: tuple[str, ...] | None, ticket: bytes = b"") -> None:
        self._ticket = ticket
        self._urls = urls or next((urls for urls, own in _TICKETS.items() if own == ticket), None)

    @classmethod
    def take_from(cls, description: datasets_pb2.DatasetDescription) -> SignedUrls | None:
        """Removes the secrets from the description. Returns None if it has none."""
        urls = tuple(excerpt.source.local_path for excerpt in description.excerpts)
        shown = tuple(map(without_secrets, urls))
        if shown == urls:
            return None
        for excerpt, url in zip(description.excerpts, shown, strict=True):
            excerpt.source.local_path = url
        return cls(urls)

    def signed(self, excerpts: Iterable[datasets_pb2.Excerpt]) -> list[datasets_pb2.Excerpt]:
        """Returns copies of the description's excerpts that have their secrets again."""
        if self._urls is None:
            raise UnauthenticatedError(
                "this data set came from a pickle, which holds no login and no query of a URL; "
                "call client.dataset in this process instead"
            )
        copies = datasets_pb2.DatasetDescription(excerpts=excerpts).excerpts
        for excerpt, url in zip(copies, self._urls, strict=True):
            excerpt.source.local_path = url
        return list(copies)

    def __reduce__(self) -> tuple[Any, ...]:
        ticket = _TICKETS.setdefault(self._urls, os.urandom(16)) if self._urls else self._ticket
        return SignedUrls, (None, ticket)


ForkingPickler.register(SignedUrls, lambda whole: (SignedUrls, (whole._urls, whole._ticket)))
