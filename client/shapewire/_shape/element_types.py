"""The one table of element types: their XLA, NumPy, TensorFlow and safetensors names."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from shapewire._base.buffers import ByteArray
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote

_FLOAT_NAME = re.compile(r"f\de(\d)m(\d)(?:b(\d+))?(\w*)")
_PLAIN_FLOATS = {"bf16": (8, 7), "f16": (5, 10), "f32": (8, 23), "f64": (11, 52)}


class FloatBits(NamedTuple):
    """How a float is laid out. A pattern is 0 where the type has no such value."""

    mantissa_bits: int
    min_exponent: int
    largest: int
    infinity: int
    nan: int
    has_sign_and_zero: bool = True


@dataclass(frozen=True)
class ElementType:
    name: str  # XLA's. The enum value is this in capitals, and the Literal field this plus "s".
    bits: int
    numpy_name: str
    tensorflow: int | None  # The DataType number.
    safetensors: str | None

    @cached_property
    def size(self) -> int:
        """Bytes per element in host memory."""
        return (self.bits + 7) // 8

    @property
    def is_in_numpy(self) -> bool:
        return self.name == "pred" or (self.bits >= 8 and self.name[:2] not in ("f8", "bf"))

    @property
    def widened(self) -> ElementType:
        """A type that NumPy itself has, and that holds every value of this one."""
        if self.is_in_numpy:
            return self
        if self.is_float:
            return ELEMENT_TYPES["f32"]
        return ELEMENT_TYPES["s8" if self.integer_range[0] < 0 else "u8"]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.is_in_numpy:
            return np.dtype(self.numpy_name)
        # Importing ml_dtypes 0.7 takes over a second, so only its users pay. The server never does.
        ml_dtypes = importlib.import_module("ml_dtypes")
        if not hasattr(ml_dtypes, self.numpy_name):
            raise FailedPreconditionError(
                f"an array of {self.name} needs ml_dtypes.{self.numpy_name}, which ml_dtypes "
                f"{ml_dtypes.__version__} lacks; run `pip install --upgrade ml_dtypes`"
            )
        scalar: type[np.generic] = getattr(ml_dtypes, self.numpy_name)
        return np.dtype(scalar)

    @cached_property
    def float_bits(self) -> FloatBits:
        """The bit layout of a float, or of a complex number's real and imaginary parts."""
        if match := _FLOAT_NAME.fullmatch(self.name):
            exponent, mantissa = int(match[1]), int(match[2])
            stated_bias, suffix = match.group(3, 4)
        else:
            real_name = f"f{self.bits // 2}" if self.is_complex else self.name
            exponent, mantissa = _PLAIN_FLOATS[real_name]
            stated_bias, suffix = None, ""
        middle = 1 << exponent - 1
        bias = int(stated_bias or (middle if suffix == "fnuz" else middle - 1))
        ones = (1 << exponent + mantissa) - 1
        if suffix == "fnu":
            return FloatBits(mantissa, -bias, ones - 1, 0, ones, has_sign_and_zero=False)
        if suffix == "fnuz":
            return FloatBits(mantissa, 1 - bias, ones, 0, ones + 1)
        if suffix == "fn":
            if self.bits < 8:  # Too few patterns to spend one on NaN.
                return FloatBits(mantissa, 1 - bias, ones, 0, 0)
            return FloatBits(mantissa, 1 - bias, ones - 1, 0, ones)
        infinity = ones >> mantissa << mantissa
        return FloatBits(mantissa, 1 - bias, infinity - 1, infinity, infinity | 1 << mantissa - 1)

    @property
    def is_integer(self) -> bool:
        return self.name[0] in "su"

    @property
    def is_float(self) -> bool:
        return self.name[0] in "fb"

    @property
    def is_complex(self) -> bool:
        return self.name[0] == "c"

    @property
    def parts(self) -> int:
        """How many numbers make one element."""
        return 2 if self.is_complex else 1

    @cached_property
    def integer_range(self) -> tuple[int, int]:
        """The least and greatest value of an integer type or pred."""
        if self.name[0] == "s":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1


_TABLE: list[tuple[str, int, str, int | None, str | None]] = [
    ("pred", 1, "bool", 10, "BOOL"),
    ("s1", 1, "int1", None, None),
    ("s2", 2, "int2", 31, None),
    ("s4", 4, "int4", 29, None),
    ("s8", 8, "int8", 6, "I8"),
    ("s16", 16, "int16", 5, "I16"),
    ("s32", 32, "int32", 3, "I32"),
    ("s64", 64, "int64", 9, "I64"),
    ("u1", 1, "uint1", None, None),
    ("u2", 2, "uint2", 32, None),
    ("u4", 4, "uint4", 30, None),
    ("u8", 8, "uint8", 4, "U8"),
    ("u16", 16, "uint16", 17, "U16"),
    ("u32", 32, "uint32", 22, "U32"),
    ("u64", 64, "uint64", 23, "U64"),
    ("f4e2m1fn", 4, "float4_e2m1fn", 33, None),
    ("f6e2m3fn", 6, "float6_e2m3fn", None, None),
    ("f6e3m2fn", 6, "float6_e3m2fn", None, None),
    ("f8e3m4", 8, "float8_e3m4", None, None),
    ("f8e4m3", 8, "float8_e4m3", None, None),
    ("f8e4m3b11fnuz", 8, "float8_e4m3b11fnuz", 27, None),
    ("f8e4m3fn", 8, "float8_e4m3fn", 25, "F8_E4M3"),
    ("f8e4m3fnuz", 8, "float8_e4m3fnuz", 26, "F8_E4M3FNUZ"),
    ("f8e5m2", 8, "float8_e5m2", 24, "F8_E5M2"),
    ("f8e5m2fnuz", 8, "float8_e5m2fnuz", 28, "F8_E5M2FNUZ"),
    ("f8e8m0fnu", 8, "float8_e8m0fnu", None, "F8_E8M0"),
    ("bf16", 16, "bfloat16", 14, "BF16"),
    ("f16", 16, "float16", 19, "F16"),
    ("f32", 32, "float32", 1, "F32"),
    ("f64", 64, "float64", 2, "F64"),
    ("c64", 64, "complex64", 8, "C64"),
    ("c128", 128, "complex128", 18, None),
]

ELEMENT_TYPES = {row[0]: ElementType(*row) for row in _TABLE}
STRING = "string"  # Not an XLA type; queues and features take it beside those.
TENSORFLOW_STRING = 7

# XLA's names are the only short ones: "u8" is one byte here, and eight to NumPy.
_BY_NAME = {element.numpy_name: element for element in ELEMENT_TYPES.values()} | ELEMENT_TYPES


def type_name_of(dtype: DTypeLike) -> str:
    """Returns the XLA name of what `element_type_of` takes, or "string" for strings."""
    is_string = isinstance(dtype, str) and dtype.strip().lower() == STRING
    return STRING if is_string else element_type_of(dtype).name


def element_type_of(dtype: DTypeLike) -> ElementType:
    """Looks up an XLA name, a NumPy dtype in either byte order, or a dtype's long name."""
    if isinstance(dtype, str):
        found = _BY_NAME.get(dtype.strip().lower())
    else:
        try:
            found = _BY_NAME.get(np.dtype(dtype).name)
        except TypeError:
            found = None
    if found is None or dtype is None:
        raise InvalidArgumentError(
            f"{quote(str(dtype))} is not an element type; "
            "wanted an XLA name such as f32 or s64, or a NumPy number type"
        )
    return found


def clear_unused_bits(memory: ByteArray, element: ElementType) -> ByteArray:
    """Zeroes the unused bits of types under 8 bits, and makes each pred 0 or 1."""
    if element.name == "pred":
        return np.minimum(memory, 1)
    if element.bits < 8:
        return memory & np.uint8((1 << element.bits) - 1)
    return memory
