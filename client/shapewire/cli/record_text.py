"""One record as text: briefly for a person, or whole as JSON."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shapewire import Ragged, StringTensor
from shapewire._errors import printable, quote
from shapewire._shape import spell
from shapewire._shape.element_types import STRING, type_name_of

_VALUES_SHOWN, _STRINGS_SHOWN = 8, 2
_IMAGE_START = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<WebP>RIFF....WEBP)|(?P<GIF>GIF8[79]a)"
    rb"|(?P<BMP>BM....\0\0\0\0)",
    re.DOTALL,
)


def image_kind(value: bytes) -> str | None:
    match = _IMAGE_START.match(value)
    return match.lastgroup if match else None


def elements_of(value: Any) -> Any:
    """Returns a feature's numbers or strings in a row, whatever their shape."""
    while isinstance(value, Ragged):
        value = value.values
    return [value] if isinstance(value, bytes) else value.reshape(-1)


def print_record(
    number: int, record: Mapping[str, Any], label_names: Mapping[str, Sequence[str]]
) -> None:
    print(f"record {number}")
    rows = [(printable(name), _type_of(value)) for name, value in record.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, (name, value) in zip(rows, record.items(), strict=True):
        values = ", ".join(_briefly(elements_of(value), label_names.get(name, ())))
        print(f"  {'  '.join(map(str.ljust, row, widths))}  {values}".rstrip())


def _type_of(value: Any) -> str:
    elements = elements_of(value)
    is_strings = isinstance(elements, list | StringTensor)
    name = STRING if is_strings else type_name_of(elements.dtype)
    if isinstance(value, Ragged):
        return f"{value.num_rows} lists of {name}"
    return spell(name, getattr(value, "shape", ()))


def _briefly(elements: Any, classes: Sequence[str]) -> Iterator[str]:
    most = _STRINGS_SHOWN if isinstance(elements, StringTensor) else _VALUES_SHOWN
    for element in elements[:most]:
        if not isinstance(element, bytes):
            is_named = classes and 0 <= element < len(classes)
            yield f"{element} ({printable(classes[element])})" if is_named else str(element)
        elif (text := _as_text(element)) is not None:
            yield quote(text)
        else:
            yield f"<{image_kind(element) or 'binary'}, {len(element)} bytes>"
    if len(elements) > most:
        yield "..."


def json_line(record: Mapping[str, Any]) -> str:
    """Bytes are text if they are UTF-8, or else {"base64": ...}. NaN and infinities are text."""
    return json.dumps({name: _for_json(value) for name, value in record.items()}, allow_nan=False)


def _for_json(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return list(map(_for_json, value))
    if isinstance(value, complex):
        return _for_json([value.real, value.imag])
    if isinstance(value, bytes):
        text = _as_text(value)
        return {"base64": base64.b64encode(value).decode()} if text is None else text
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: bytes) -> str | None:
    try:
        return None if image_kind(value) else value.decode()
    except UnicodeDecodeError:
        return None
