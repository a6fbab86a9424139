"""The blocking reader of packed literals, and the encoder of string lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from google.protobuf.message import Message

from shapewire import aio
from shapewire._base.buffers import Bytes
from shapewire._literal import Literal
from shapewire._rpc.coroutines import run
from shapewire._shape import Layout, Shape


class PackedReader:
    """Reads one packed literal after another. Get one from `open_packed`."""

    def __init__(self, core: aio.PackedReader) -> None:
        self._core = core

    @property
    def offset(self) -> int:
        """How many bytes have been read."""
        return self._core.offset

    @property
    def exhausted(self) -> bool:
        """Whether no byte is left."""
        return self._core.exhausted

    def read(
        self,
        shape: str | Shape,
        layout: str | Layout | Sequence[int] | None = None,
        byte_order: str = "little",
        *,
        timeout: float | None = None,
    ) -> Literal:
        """Reads the next literal, as `read_literal` does. If it fails, the offset stays."""
        return run(self._core.read(shape, layout, byte_order, timeout=timeout))

    def close(self) -> None:
        """Removes the temporary copy, if there is one."""
        run(self._core.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class StringListEncoder:
    """Collects strings for one string list. Get one from `string_list_encoder`."""

    def __init__(self, core: aio.StringListEncoder) -> None:
        self._core = core

    def append(self, item: Bytes | Message) -> None:
        """Adds bytes, or a protobuf message in its serialized form."""
        self._core.append(item)

    def finalize(self, *, timeout: float | None = None) -> bytes:
        """Returns the encoded list. Nothing can be appended afterwards."""
        return run(self._core.finalize(timeout=timeout))
