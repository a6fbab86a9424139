"""Random features, and records that fit them, for tests of the writer."""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import shapewire as sw
from shapewire._shape.element_types import ELEMENT_TYPES

NUMBER_TYPES = [
    "pred",
    "s8",
    "s16",
    "s32",
    "s64",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "bf16",
    "f32",
    "f64",
    "c64",
    "c128",
]


class Kind(NamedTuple):
    type_name: str
    sizes: tuple  # None is free. For a feature of the steps, these are of one step.
    encoding: str | None
    compression: str | None
    is_of_steps: bool

    @property
    def feature(self):
        sizes = ["?"] * self.is_of_steps + ["?" if size is None else size for size in self.sizes]
        shape = f"{self.type_name}[{','.join(map(str, sizes))}]"
        return sw.Feature(shape, self.encoding, self.compression)


@st.composite
def kinds(draw):
    type_name = draw(st.sampled_from([*NUMBER_TYPES, "string", "text", "string"]))
    sizes = tuple(draw(st.lists(st.sampled_from([None, 1, 2, 3]), max_size=3)))
    is_of_steps, is_number = draw(st.booleans()), type_name in NUMBER_TYPES
    encodings = ["tensor_proto"] if type_name != "text" else []
    if ([None] * is_of_steps + list(sizes))[1:].count(None) <= 1:
        encodings += ["raw"] * is_number + [None] * (type_name[0] != "c") * 2
    elif not encodings:
        sizes, encodings = sizes[:1], [None]
    encoding = draw(st.sampled_from(encodings))
    compression = draw(st.sampled_from([None, "ZLIB", "GZIP"])) if encoding else None
    return Kind(type_name, sizes, encoding, compression, is_of_steps)


def named(some_kinds):
    return {
        f"{'steps/' * kind.is_of_steps}{'in/' * (at % 2)}f{at}": kind
        for at, kind in enumerate(some_kinds)
    }


def random_record(schema, random, least=0):
    """Each free size is at least `least`."""
    steps, record = int(random.integers(least, 4)), {}

    def tensor(kind):
        shape = [int(random.integers(least, 4)) if size is None else size for size in kind.sizes]
        return _random_array(kind.type_name, shape, random)

    for name, kind in schema.items():
        record[name] = [tensor(kind) for _ in range(steps)] if kind.is_of_steps else tensor(kind)
    return record


def _random_array(type_name, shape, random):
    count = math.prod(shape)
    if type_name in ("string", "text"):
        values = [random.bytes(random.integers(0, 200)) + b"\0" for _ in range(count)]
        return np.array(values, object).reshape(shape)
    if type_name == "pred":
        return np.asarray(random.integers(0, 2, shape).astype(bool))
    element = ELEMENT_TYPES[type_name]
    array = np.frombuffer(random.bytes(count * element.size), element.dtype).copy()
    if element.is_integer:  # Of every width.
        array >>= random.integers(0, element.bits, count).astype(array.dtype)
    else:
        with np.errstate(invalid="ignore"):
            array[np.isnan(array)] = np.inf
    return array.reshape(shape)


def plain(value):
    """Returns nested lists, in which each number is its type's name and its bytes."""
    if isinstance(value, sw.Ragged):
        return list(map(plain, value.rows()))
    if isinstance(value, sw.StringTensor):
        return value.tolist()
    if isinstance(value, bytes):
        return value
    if isinstance(value, list) or value.ndim:
        return list(map(plain, value))
    return value.item() if value.dtype == object else (value.dtype.name, value.tobytes())
