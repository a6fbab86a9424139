"""Tensors and batches as PyTorch's tensors, which share their memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

import shapewire as sw
from shapewire._errors import located, quote
from shapewire._export.torch_tensors import literal_of_torch
from shapewire._literal.conversion import refuse_masked


class TorchRagged(sw.Ragged):
    """A Ragged of two tensors."""

    def to_padded(self, fill: Any = 0, length: int | None = None) -> Any:
        """One tensor, on the device of `values`."""
        arrays = sw.Ragged(_array(self.values), _array(self.row_splits))
        return _tensor(arrays.to_padded(fill, length)).to(self.values.device)


def to_torch(value: Any) -> Any:
    """Turns a Literal, an array, a batch or a mapping of them into PyTorch's tensors.

    Types are kept, bf16 and f8 included. A tensor shares the memory of a row-major Literal or of
    a writable array. A mapping, such as an open TensorFile, becomes a dict, and a tuple Literal a
    tuple. Strings become lists of `bytes`. A Ragged becomes a Ragged of two tensors or, if its
    lists are nested, a list of its rows.

    Raises:
        InvalidArgumentError: PyTorch has no such type, as for s4.
    """
    if isinstance(value, Mapping):
        return {name: _named_to_torch(name, member) for name, member in value.items()}
    if isinstance(value, sw.StringTensor):
        return value.tolist()
    if isinstance(value, sw.Literal):
        return tuple(map(to_torch, value)) if value.shape.is_tuple else _tensor(value.to_numpy())
    if isinstance(value, sw.Ragged):
        if isinstance(value.values, np.ndarray):
            return TorchRagged(_tensor(value.values), _tensor(value.row_splits))
        return value if isinstance(value, TorchRagged) else list(map(to_torch, value.rows()))
    if isinstance(value, np.ndarray | np.generic):
        refuse_masked(value)
        return _tensor(np.asarray(value))
    if isinstance(value, bytes | torch.Tensor):  # A record's single string is bytes.
        return value
    raise sw.InvalidArgumentError(
        f"wanted a Literal, an array, a batch or a mapping of them, but got {type(value).__name__}"
    )


def _named_to_torch(name: object, value: Any) -> Any:
    try:
        return to_torch(value)
    except sw.InvalidArgumentError as error:
        raise located(error, quote(str(name), 200)) from None


def _tensor(array: sw.Array) -> Any:
    name = array.dtype.name
    if not isinstance(dtype := getattr(torch, name, None), torch.dtype) or _is_narrow(name):
        raise sw.InvalidArgumentError(f"PyTorch has no type {name}; read it as a wider one")
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides, default=0) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    # PyTorch has ml_dtypes's floats by the same names, but cannot exchange them with NumPy.
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def _is_narrow(type_name: str) -> bool:
    """PyTorch has the names of the integers under 8 bits, but can do nothing with them."""
    return type_name.removeprefix("u") in ("int1", "int2", "int4")


def _array(tensor: Any) -> sw.Array:
    return literal_of_torch(tensor).to_numpy()
