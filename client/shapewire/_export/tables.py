"""Batches as Arrow tables in which a TFDS folder's None is a null, and text is text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shapewire._base.extras import import_extra
from shapewire._errors import InvalidArgumentError, quote
from shapewire._features import Feature
from shapewire._features.arrow import to_arrow
from shapewire._features.feature import is_text


class TableSchema:
    """The features to read for a table, and the way from their batches to Arrow.

    TFDS stores no key for an optional value of None, and declares its type's least value as the
    default. That could pass for data, so such a feature is read as a list of one value or none.

    Args:
        declared: The features that are as a TFDS folder declares them.
    """

    def __init__(self, features: Mapping[str, Feature], declared: Mapping[str, Feature]) -> None:
        self._optional = [
            name
            for name, feature in declared.items()
            if feature.default is not None and "?" not in str(feature.shape)
        ]
        self.features = dict(features) | {name: _as_list(declared[name]) for name in self._optional}

    def to_arrow(self, batch: Mapping[str, Any], *, widen: bool) -> Any:
        rows = to_arrow(batch, widen=widen)
        for name in self._optional:
            at = rows.schema.get_field_index(name)
            rows = rows.set_column(at, name, _only_items(name, rows[name], batch[name].row_splits))
        for name in (name for name, feature in self.features.items() if is_text(feature)):
            rows = rows.set_column(
                rows.schema.get_field_index(name), name, _as_text(name, rows[name])
            )
        return rows


def _as_text(name: str, column: Any) -> Any:
    arrow = import_extra("pyarrow", "arrow")

    def text_type(kind: Any) -> Any:
        if arrow.types.is_fixed_size_list(kind):
            return arrow.list_(text_type(kind.value_type), kind.list_size)
        if arrow.types.is_large_list(kind):
            return arrow.large_list(text_type(kind.value_type))
        return arrow.large_string()

    try:
        return column.cast(text_type(column.type))
    except arrow.ArrowInvalid:
        raise InvalidArgumentError(
            f"feature {quote(name)} is text, but a value is not UTF-8; to keep its bytes, give it "
            "a shape of string in place of text (--feature NAME=SHAPE)"
        ) from None


def _as_list(feature: Feature) -> Feature:
    shape = str(feature.shape).replace("[", "[?,").replace(",]", "]")
    return replace(feature, shape=shape, default=[])


def _only_items(name: str, lists: Any, splits: Any) -> Any:
    """Each list's one item, or a null."""
    arrow, lengths = import_extra("pyarrow", "arrow"), np.diff(splits)
    if (most := lengths.max(initial=0)) > 1:
        raise InvalidArgumentError(
            f"feature {quote(name)}: a record has {most} times as many values as are declared"
        )
    items = lists.values
    if arrow.types.is_fixed_size_list(items.type):  # pyarrow cannot read back a null one.
        items = items.cast(arrow.large_list(items.type.value_type))
    return items.take(arrow.array(splits[:-1], mask=lengths == 0))
