"""Puts into words why a record's key has nothing, or the wrong thing, for a feature."""

from __future__ import annotations

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._errors import Error, InvalidArgumentError, quote
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire._wire.features import FeatureSpec
from shapewire_server.formats.numbers import describe_misfit
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.native._loops import Misfit
from shapewire_server.records.examples.lists import (
    FEATURE_LISTS,
    FEATURES,
    KIND_NAMES,
    feature_names,
    locate_lists,
)
from shapewire_server.records.examples.plans import stored_kind

_NAMES_SHOWN = 20


def in_feature(key: FeatureSpec, step: int = -1) -> str:
    return f"feature {quote(key.name)}" + (f", step {step}" if step >= 0 else "")


def explain_list(record: ByteArray, key: FeatureSpec, misfit: Misfit) -> Error | None:
    """Says why a list is of the wrong kind, or which number does not fit. Otherwise gives None."""
    if misfit.kind:
        problem = (
            f"wanted {KIND_NAMES[stored_kind(key)]} for {key}, but got {KIND_NAMES[misfit.kind]}"
        )
        if misfit.step < 0:
            try:
                (lists,) = locate_lists(Spans.single(record.data), [key.name.encode()])
            except ItemError as failure:
                return failure.error
            problem += f" of {lists.lengths[0]}"
    elif misfit.integer is not None or misfit.real is not None:
        number = np.float32(misfit.real) if misfit.integer is None else misfit.integer
        problem = describe_misfit(str(number), ELEMENT_TYPES[key.type_name])
    else:
        return None
    return InvalidArgumentError(f"{in_feature(key, misfit.step)}: {problem}")


def explain_lack(record: ByteArray, key: FeatureSpec, is_null: bool) -> Error:
    if is_null:
        return InvalidArgumentError(
            f"{in_feature(key)} is null (its key has no list) and has no default"
        )
    spans, maps = (
        Spans.single(record.data),
        [FEATURE_LISTS] if key.needs_steps else [FEATURES, FEATURE_LISTS],
    )
    names = [name for field in maps for name in feature_names(spans, _NAMES_SHOWN + 1, field)]
    shown = ", ".join(map(quote, sorted(names[:_NAMES_SHOWN])))
    if len(names) > _NAMES_SHOWN:
        shown += ", ..."
    if key.needs_steps:
        has = f"its feature lists are {shown}" if names else "it has no feature lists"
    else:
        has = (
            f"it has {shown}" if names else "it has none; if it is not an Example, use read_records"
        )
    return InvalidArgumentError(f"{in_feature(key)} is missing and has no default; {has}")
