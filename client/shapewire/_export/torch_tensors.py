"""PyTorch's tensors as literals. Nothing here imports torch: whoever has a tensor already has."""

from __future__ import annotations

import sys
from typing import Any

from shapewire._errors import InvalidArgumentError
from shapewire._literal import Literal, literal_over
from shapewire._shape import Shape
from shapewire._shape.element_types import element_type_of


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def shape_of_torch(tensor: Any) -> Shape:
    """Checks that a tensor has plain values, and copies none of them."""
    if tensor.is_meta:
        raise InvalidArgumentError("the tensor is on the meta device, and so has no values")
    if tensor.is_nested or tensor.layout != sys.modules["torch"].strided:
        raise InvalidArgumentError("the tensor is sparse or nested; make it dense first")
    if hasattr(tensor, "full_tensor"):
        raise InvalidArgumentError("the tensor is distributed; gather it with full_tensor() first")
    element = element_type_of(str(tensor.dtype).removeprefix("torch."))
    if element.is_integer and element.bits < 8:
        raise InvalidArgumentError(f"{tensor.dtype} does not say how its elements are stored")
    return Shape(element.name, tuple(tensor.shape))


def literal_of_torch(tensor: Any) -> Literal:
    """Views a tensor's bytes, or copies them if they are strided or on another device."""
    shape, torch = shape_of_torch(tensor), sys.modules["torch"]
    values = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    # PyTorch takes any stride as contiguous where a size is 0 or 1, but `view` wants it to be 1.
    flat = values.as_strided((values.numel(),), (1,))
    return literal_over(shape, flat.view(torch.uint8).numpy())  # NumPy cannot take bf16 from it.
