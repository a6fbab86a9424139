"""An open file of tensors. The server keeps no state: each read says where its tensors are."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Self

from shapewire._base.limits import MIB
from shapewire._calls import Calls
from shapewire._calls.literals import warn_of_missing
from shapewire._errors import FailedPreconditionError, printable, quote
from shapewire._literal import Literal
from shapewire._shape import Shape, host_bytes
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import Tensor, announced_shape, read_tensor
from shapewire.v1 import dumps_pb2

_BYTES_IN_ONE_CALL = 64 * MIB
_TENSORS_IN_ONE_CALL = 2048


@dataclass
class Listing:
    """What Load gave. A tensor is `loaded` if its bytes came, and `indexed` if Fetch has them."""

    format: str = ""
    loaded: dict[str, Tensor] = field(default_factory=dict)
    indexed: dict[str, dumps_pb2.NamedTensor] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # Each name's reason.
    aliases: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)
    file: dumps_pb2.IndexedFile | None = None


async def read_listing(reply: StreamReader) -> Listing:
    listing = Listing()
    while named := await reply.next_header(dumps_pb2.NamedTensor):
        listing.format = named.format
        listing.notes += named.notes
        if named.alias:
            listing.aliases[named.name] = named.alias
        if named.HasField("file"):
            listing.file = named.file
        if named.metadata_bytes:
            listing.metadata = json.loads(bytes(await reply.read(named.metadata_bytes)))
        if named.HasField("place"):
            listing.indexed[named.name] = named
        elif named.HasField("tensor"):
            tensor = listing.loaded[named.name] = await read_tensor(reply, named.tensor)
            if isinstance(tensor, Literal):
                warn_of_missing(tensor.shape, named.missing_elements)
        else:
            listing.left_out[named.name] = named.left_out_reason
    return listing


class TensorFile(Mapping[str, Awaitable[Tensor]]):
    """A file's tensors by name: `await tensors[name]`. Get one from `open`."""

    def __init__(self, client: Calls, listing: Listing, timeout: float | None) -> None:
        self._client = client
        self._listing = listing
        self._timeout = timeout
        self._shapes: dict[str, Shape | tuple[int, ...]] = {
            **{name: _announced(named) for name, named in listing.indexed.items()},
            **{name: tensor.shape for name, tensor in listing.loaded.items()},
        }
        self._is_closed = False

    @property
    def shapes(self) -> Mapping[str, Shape | tuple[int, ...]]:
        """Each array's Shape, and each StringTensor's dimensions."""
        return MappingProxyType(self._shapes)

    @property
    def format(self) -> str:
        """Such as "checkpoint" or "safetensors"."""
        return self._listing.format

    @property
    def metadata(self) -> Mapping[str, str]:
        """A safetensors file's own. Other formats have none."""
        return MappingProxyType(self._listing.metadata)

    @property
    def left_out(self) -> Mapping[str, str]:
        """The names whose values cannot be had, each with the reason. They are not keys."""
        return MappingProxyType(self._listing.left_out)

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks on the file as a whole, such as which parts of a SavedModel are not tensors."""
        return tuple(self._listing.notes)

    def __getitem__(self, name: str) -> Awaitable[Tensor]:
        self._require(name)
        return self._read_one(name)

    def __contains__(self, name: object) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def __len__(self) -> int:
        return len(self._shapes)

    def __repr__(self) -> str:
        return f"<TensorFile {self.format}, {len(self)} tensors>"

    async def read(
        self, names: Iterable[str] | None = None
    ) -> AsyncGenerator[tuple[str, Tensor], None]:
        """Each name with its tensor, in the order given. Small tensors share a call."""
        wanted = [names] if isinstance(names, str) else list(self if names is None else names)
        for name in wanted:
            self._require(name)
        for batch in self._batches(wanted):
            tensors = await self._fetch(batch)
            for name in batch:
                yield name, tensors.popleft()

    async def close(self) -> None:
        """Lets go of any tensors that were read whole. Those already taken stay good."""
        self._is_closed = True
        self._listing.loaded.clear()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _require(self, name: str) -> None:
        if reason := self.left_out.get(name):
            raise KeyError(f"{quote(name, 200)} is left out: {printable(reason)}")
        if name not in self._shapes:
            raise KeyError(name)

    def _batches(self, names: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        total = 0
        for name in names:
            size = self._size_of(name)
            if batch and (total + size > _BYTES_IN_ONE_CALL or len(batch) == _TENSORS_IN_ONE_CALL):
                yield batch
                batch, total = [], 0
            batch.append(name)
            total += size
        if batch:
            yield batch

    def _size_of(self, name: str) -> int:
        shape = self._shapes[name]
        if isinstance(shape, Shape):
            return host_bytes(shape)
        pieces = self._listing.indexed[name].place.pieces if name in self._listing.indexed else []
        return sum(max(piece.size, piece.inflated_size) for piece in pieces)

    async def _read_one(self, name: str) -> Tensor:
        return (await self._fetch([name])).pop()

    async def _fetch(self, names: list[str]) -> deque[Tensor]:
        """Reads tensors. None is returned before the reply's End, which vouches for checksums."""
        if self._is_closed:
            raise FailedPreconditionError("the file is closed")
        loaded = {
            name: self._listing.loaded[name] for name in names if name in self._listing.loaded
        }
        indexed = [self._listing.indexed[name] for name in names if name not in loaded]
        if not indexed:
            return deque(loaded[name] for name in names)
        header = dumps_pb2.FetchHeader(file=self._listing.file, tensors=indexed)

        async def read_reply(reply: StreamReader) -> deque[Tensor]:
            tensors: deque[Tensor] = deque()
            for name in names:
                if name in loaded:
                    tensors.append(loaded[name])
                else:
                    named = await reply.header(dumps_pb2.NamedTensor)
                    tensors.append(await read_tensor(reply, named.tensor))
            return tensors

        tensors = await self._client._exchange(
            "Dumps/Fetch", lambda: [header], read_reply, self._timeout
        )
        if header.file.HasField("unchecked"):
            # A new message, since another thread may be copying the old one.
            file = header.file
            self._listing.file = dumps_pb2.IndexedFile(
                source=file.source, format=file.format, version=file.version
            )
        return tensors


def _announced(named: dumps_pb2.NamedTensor) -> Shape | tuple[int, ...]:
    if named.tensor.HasField("strings"):
        return tuple(named.tensor.strings.dimensions)
    return announced_shape(named.tensor)
