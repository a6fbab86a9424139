"""The blocking mapping of a file's tensors, and `save`."""

from __future__ import annotations

import os
from collections.abc import Generator, ItemsView, Iterable, Iterator, Mapping, ValuesView
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Self

from shapewire import aio
from shapewire._errors import InvalidArgumentError
from shapewire._export import writers
from shapewire._export.outgoing import Outgoing, of_values
from shapewire._rpc.coroutines import drive, run
from shapewire._shape import Shape
from shapewire._strings import StringsLike
from shapewire._wire.left_out import refuse_or_skip
from shapewire._wire.model_files import OBJECT_GRAPH
from shapewire._wire.tensors import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TensorFile(Mapping[str, Tensor]):
    """A file's tensors by name, each read when it is asked for. Get one from `open`.

    Any number of threads may use it. A read raises DataLossError if the tensor is damaged, or if
    the file has changed since it was opened.
    """

    def __init__(self, core: aio.TensorFile) -> None:
        self._core = core

    @property
    def shapes(self) -> Mapping[str, Shape | tuple[int, ...]]:
        """Each array's Shape, and each StringTensor's dimensions. No tensor is read."""
        return self._core.shapes

    @property
    def format(self) -> str:
        """Such as "checkpoint" or "safetensors"."""
        return self._core.format

    @property
    def metadata(self) -> Mapping[str, str]:
        """A safetensors file's own. Other formats have none."""
        return self._core.metadata

    @property
    def left_out(self) -> Mapping[str, str]:
        """The names whose values cannot be had, each with the reason. They are not keys."""
        return self._core.left_out

    @property
    def notes(self) -> tuple[str, ...]:
        """Remarks on the file as a whole, such as which parts of a SavedModel are not tensors."""
        return self._core.notes

    def __getitem__(self, name: str) -> Tensor:
        return run(self._core[name])

    def __contains__(self, name: object) -> bool:
        return name in self._core

    def __iter__(self) -> Iterator[str]:
        return iter(self._core)

    def __len__(self) -> int:
        return len(self._core)

    def __repr__(self) -> str:
        return repr(self._core)

    def items(self) -> ItemsView[str, Tensor]:
        """Pairs of name and tensor, fetched as `read` fetches them."""
        return _Items(self)

    def values(self) -> ValuesView[Tensor]:
        """The tensors, fetched as `read` fetches them."""
        return _Values(self)

    def read(self, names: Iterable[str] | None = None) -> Generator[tuple[str, Tensor], None, None]:
        """Each name with its tensor, in the order given; by default, all of them.

        Small tensors share a call, so this is quicker than asking for each. It holds one tensor at
        a time, or 64 MiB of small ones.

        Raises:
            KeyError: The file lacks a name. Nothing has been read.
        """
        return drive(self._core.read(names))

    def close(self) -> None:
        """Lets go of any tensors that were read whole. Those already taken stay good."""
        run(self._core.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Items(ItemsView[str, Tensor]):
    _mapping: TensorFile

    def __iter__(self) -> Iterator[tuple[str, Tensor]]:
        return self._mapping.read()


class _Values(ValuesView[Tensor]):
    _mapping: TensorFile

    def __iter__(self) -> Iterator[Tensor]:
        return map(itemgetter(1), self._mapping.read())


def outgoing(file: TensorFile, names: Iterable[str]) -> Outgoing:
    shapes = {name: file.shapes[name] for name in names}
    return Outgoing(shapes, lambda names: map(itemgetter(1), file.read(names)), file.metadata)


def save(
    path: str | os.PathLike[str],
    tensors: Mapping[str, ArrayLike | StringsLike],
    *,
    format: str | None = None,
    widen: bool = False,
    metadata: Mapping[str, str] | None = None,
    skip_unreadable: bool = False,
) -> None:
    """Writes what `shapewire convert` does. The file appears whole or not at all.

    Like `np.save`, it replaces a file that is already there.

    Args:
        path: Its ending picks the format: .safetensors, .npz, or one that holds one tensor.
        tensors: Arrays, Literals, strings or PyTorch's tensors, as in a state_dict. An open
            TensorFile is copied a tensor at a time. A checkpoint's object graph is passed over,
            unless it is alone.
        format: Whatever the ending, such as "safetensors".
        widen: Stores the types that NumPy lacks as f32, s8 or u8, which hold them exactly.
        metadata: For safetensors. By default, a TensorFile's own.
        skip_unreadable: Writes a TensorFile without the names in its `left_out`, with a
            DataWarning. By default they are an error.

    Raises:
        InvalidArgumentError: The format cannot hold a tensor, an array has masked elements, or
            `load` would refuse the file. Nothing has been written.
    """
    path = os.fsdecode(path)
    writer = writers.writer_for(path, format)
    if isinstance(tensors, aio.TensorFile) or not isinstance(tensors, Mapping):
        raise InvalidArgumentError(
            "wanted a mapping of name to tensor, or a blocking client's TensorFile, "
            f"but got {type(tensors).__name__}"
        )
    left_out = tensors.left_out if isinstance(tensors, TensorFile) else {}
    refuse_or_skip(left_out, skip=skip_unreadable, advice="pass skip_unreadable=True")
    names = [name for name in tensors if name != OBJECT_GRAPH] or list(tensors)
    source = (
        outgoing(tensors, names) if isinstance(tensors, TensorFile) else of_values(tensors, names)
    )
    if metadata is not None:
        writers.check_metadata(writer, metadata)
        source = replace(source, metadata=metadata)
    writers.write(path, writer, writers.fitted(writer, source, widen=widen), overwrite=True)
