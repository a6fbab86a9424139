"""The one table of element types: their XLA, NumPy, TensorFlow and safetensors names."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from shapewire._errors import InvalidArgumentError, quote


@dataclass(frozen=True)
class ElementType:
    name: str  # XLA's. The enum value is this in capitals, and the Literal field this plus "s".
    bits: int
    dtype: np.dtype[Any]
    tensorflow: int | None  # The DataType number.
    safetensors: str | None

    @cached_property
    def size(self) -> int:
        """Bytes per element in host memory."""
        return self.dtype.itemsize

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "su"

    @property
    def is_float(self) -> bool:
        return self.name[0] in "fb"

    @property
    def is_complex(self) -> bool:
        return self.name[0] == "c"

    @cached_property
    def integer_range(self) -> tuple[int, int]:
        """The least and greatest value of an integer type or pred."""
        if self.name[0] == "s":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1


_TABLE: list[tuple[str, int, Any, int | None, str | None]] = [
    ("pred", 1, np.bool_, 10, "BOOL"),
    ("s1", 1, ml_dtypes.int1, None, None),
    ("s2", 2, ml_dtypes.int2, 31, None),
    ("s4", 4, ml_dtypes.int4, 29, None),
    ("s8", 8, np.int8, 6, "I8"),
    ("s16", 16, np.int16, 5, "I16"),
    ("s32", 32, np.int32, 3, "I32"),
    ("s64", 64, np.int64, 9, "I64"),
    ("u1", 1, ml_dtypes.uint1, None, None),
    ("u2", 2, ml_dtypes.uint2, 32, None),
    ("u4", 4, ml_dtypes.uint4, 30, None),
    ("u8", 8, np.uint8, 4, "U8"),
    ("u16", 16, np.uint16, 17, "U16"),
    ("u32", 32, np.uint32, 22, "U32"),
    ("u64", 64, np.uint64, 23, "U64"),
    ("f4e2m1fn", 4, ml_dtypes.float4_e2m1fn, 33, None),
    ("f6e2m3fn", 6, ml_dtypes.float6_e2m3fn, None, None),
    ("f6e3m2fn", 6, ml_dtypes.float6_e3m2fn, None, None),
    ("f8e3m4", 8, ml_dtypes.float8_e3m4, None, None),
    ("f8e4m3", 8, ml_dtypes.float8_e4m3, None, None),
    ("f8e4m3b11fnuz", 8, ml_dtypes.float8_e4m3b11fnuz, 27, None),
    ("f8e4m3fn", 8, ml_dtypes.float8_e4m3fn, 25, "F8_E4M3"),
    ("f8e4m3fnuz", 8, ml_dtypes.float8_e4m3fnuz, 26, "F8_E4M3FNUZ"),
    ("f8e5m2", 8, ml_dtypes.float8_e5m2, 24, "F8_E5M2"),
    ("f8e5m2fnuz", 8, ml_dtypes.float8_e5m2fnuz, 28, "F8_E5M2FNUZ"),
    ("f8e8m0fnu", 8, ml_dtypes.float8_e8m0fnu, None, "F8_E8M0"),
    ("bf16", 16, ml_dtypes.bfloat16, 14, "BF16"),
    ("f16", 16, np.float16, 19, "F16"),
    ("f32", 32, np.float32, 1, "F32"),
    ("f64", 64, np.float64, 2, "F64"),
    ("c64", 64, np.complex64, 8, "C64"),
    ("c128", 128, np.complex128, 18, None),
]

ELEMENT_TYPES = {
    name: ElementType(name, bits, np.dtype(scalar), tensorflow, safetensors)
    for name, bits, scalar, tensorflow, safetensors in _TABLE
}
STRING = "string"  # Not an XLA type; queues and features take it beside those.
TENSORFLOW_STRING = 7

_BY_DTYPE = {element.dtype: element for element in ELEMENT_TYPES.values()}
# XLA's names are the only short ones: "u8" is one byte here, and eight to NumPy.
_BY_NAME = {element.dtype.name: element for element in ELEMENT_TYPES.values()} | ELEMENT_TYPES


def element_type_of(dtype: DTypeLike) -> ElementType:
    """Looks up an XLA name, a NumPy dtype in either byte order, or a dtype's long name."""
    if isinstance(dtype, str):
        found = _BY_NAME.get(dtype.strip().lower())
    else:
        try:
            described = np.dtype(dtype)
        except TypeError:
            found = None
        else:
            found = _BY_DTYPE.get(described if described.isnative else described.newbyteorder())
    if found is None or dtype is None:
        raise InvalidArgumentError(
            f"{quote(str(dtype))} is not an element type; "
            "wanted an XLA name such as f32 or s64, or a NumPy number type"
        )
    return found
