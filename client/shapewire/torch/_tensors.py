"""A batch's columns as PyTorch's tensors, which share their memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

import shapewire as sw


class TorchRagged(sw.Ragged):
    """A Ragged of two tensors."""

    def to_padded(self, fill: Any = 0, length: int | None = None) -> Any:
        """One tensor, on the device of `values`."""
        arrays = sw.Ragged(_array(self.values), _array(self.row_splits))
        return _tensor(arrays.to_padded(fill, length)).to(self.values.device)


def to_tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: to_tensors(column) for name, column in value.items()}
    if isinstance(value, sw.StringTensor):
        return value.tolist()
    if not isinstance(value, sw.Ragged):
        return _tensor(value)
    if isinstance(value.values, np.ndarray):
        return TorchRagged(_tensor(value.values), _tensor(value.row_splits))
    return [to_tensors(row) for row in value.rows()]


def _tensor(array: sw.Array) -> Any:
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    name = array.dtype.name
    if not (_is_only_in_ml_dtypes(name) and hasattr(torch, name)):
        raise sw.InvalidArgumentError(
            f"PyTorch has no type {name}; read the feature as a wider one"
        )
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))


def _array(tensor: Any) -> Any:
    name = str(tensor.dtype).removeprefix("torch.")
    if not _is_only_in_ml_dtypes(name):
        return tensor.cpu().numpy()
    import ml_dtypes

    bits = tensor.cpu().view(getattr(torch, f"int{8 * tensor.itemsize}"))
    return bits.numpy().view(getattr(ml_dtypes, name))


def _is_only_in_ml_dtypes(name: str) -> bool:
    """PyTorch has these floats by the same names, but cannot exchange them with NumPy."""
    return name.startswith(("bfloat16", "float8"))
