"""Plain, slow readers that the native code must agree with. They use exact arithmetic."""

import bisect
import functools
import math
import re
from fractions import Fraction

import ml_dtypes
import numpy as np

_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_LINE = re.compile(r"\s*\(([^()]*)\)\s*:\s*(\S+)\s*", re.ASCII)


@functools.cache
def _ladder(dtype):
    """Every finite magnitude of a narrow float, in the order of its bits, then the next step up."""
    info = ml_dtypes.finfo(dtype)
    last = int.from_bytes(np.array(info.max, dtype).tobytes(), "little")
    values = np.arange(last + 1, dtype=f"u{dtype.itemsize}").view(dtype).astype(float).tolist()
    step = 2.0 ** (math.frexp(values[-1])[1] - 1 - info.nmant)
    return [*map(Fraction, values), Fraction(values[-1] + step)]


def round_exactly(value, dtype):
    """The magnitude in `dtype` nearest to a Fraction, ties to even; inf if it overflows."""
    if dtype.itemsize <= 2:
        ladder = _ladder(dtype)
        above = min(max(1, bisect.bisect_left(ladder, value)), len(ladder) - 1)
        bias = ladder[above] - value - (value - ladder[above - 1])
        chosen = above - (bias > 0 or (bias == 0 and above % 2))
        return math.inf if chosen == len(ladder) - 1 else float(ladder[chosen])
    info = np.finfo(dtype)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent = max(info.minexp, exponent - (value < Fraction(2) ** exponent))
    step = Fraction(2) ** (exponent - info.nmant)
    rounded = round(value / step) * step
    return math.inf if rounded > Fraction(float(info.max)) else float(rounded)


def read_f32_lines(lines, dimensions):
    """The array, or the index of the first bad line. It knows only finite decimal values."""
    array = np.full(dimensions, np.nan, np.float32)
    for number, line in enumerate(lines):
        if not line.strip(" \t\r"):
            continue
        match = _LINE.fullmatch(line)
        if not match or not _DECIMAL.fullmatch(match[2]):
            return number
        parts = [part.strip() for part in match[1].split(",")] if match[1].strip() else []
        if len(parts) != len(dimensions) or not all(re.fullmatch(r"[+-]?\d+", p) for p in parts):
            return number
        index = tuple(map(int, parts))
        if not all(0 <= at < size for at, size in zip(index, dimensions, strict=True)):
            return number
        magnitude = round_exactly(abs(Fraction(match[2])), array.dtype)
        array[index] = -magnitude if match[2][0] == "-" else magnitude
    return array
