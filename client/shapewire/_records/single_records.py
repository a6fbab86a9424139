"""`data[i]` for a blocking client with no address, which Grain and PyTorch call for each record."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from shapewire._base.buffers import ByteArray
from shapewire._base.per_process import PerProcess
from shapewire._records.contents import Contents
from shapewire._rpc.session import Session
from shapewire._wire.columns import only_record
from shapewire.v1 import datasets_pb2


class SingleRecords:
    """Reads on the caller's own thread, with the data set prepared once in each process."""

    def __init__(self, session: Session, contents: Contents) -> None:
        self._contents = contents
        self._reader = PerProcess(functools.partial(_reader_of, session, contents))

    def get(self, index: Any) -> Any:
        """Returns the record, or None if it takes a call to read it, or to say what is wrong."""
        contents = self._contents
        try:
            number = operator.index(index)
        except TypeError:
            return None
        if not -contents.count <= number < contents.count:
            return None
        if (buffers := self._reader()(number % contents.count)) is None:
            return None
        values = only_record(contents.specs, buffers)
        return contents.batch(values)


def _reader_of(session: Session, contents: Contents) -> Callable[[int], list[ByteArray] | None]:
    if contents.windows or not (services := session.own_services()):
        return lambda number: None
    request = datasets_pb2.TakeRequest(excerpts=contents.excerpts, features=contents.messages)
    return services.single_reader(request)
