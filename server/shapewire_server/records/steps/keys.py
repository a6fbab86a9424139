"""The stored keys that a read of steps takes, and the lengths of episodes that they give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from shapewire._errors import quote
from shapewire._shape import FREE
from shapewire._strings import Offsets
from shapewire._wire.features import FeatureSpec, specs_of
from shapewire._wire.steps import EPISODE_INDEX, STEP_INDEX, mask_name, step_features
from shapewire.v1 import datasets_pb2, records_pb2
from shapewire_server.formats.spans import bad_item, first_true
from shapewire_server.native import _loops
from shapewire_server.native.libraries import CRC32C
from shapewire_server.records.examples.lists import KIND_NAMES, STEPS
from shapewire_server.records.examples.plans import keys_of, stored_kind

_ABSENT = -1  # The kind of a missing key, in native/step_lookup.h.
_REMEMBERED_BYTES = 1 << 16


class CountedKey(NamedTuple):
    """A key whose values are counted in each episode."""

    name: str
    shape: str  # Of its feature.
    rows: int | None  # Its steps, or FREE. None for a key of the whole episode.
    kind: int
    width: int  # The stored values in a row of a plain list, or 0 if nothing says.
    takes_context: bool
    is_encoded: bool
    is_optional: bool

    def native(self) -> _loops.KeyWindow:
        return _loops.KeyWindow(self.name.encode(), self.takes_context, self.width, [], False, b"")


class StepKeys:
    """The stored keys that a request's features and windows need. Threads may share it.

    Attributes:
        step_features: The features of the small Example that is made for each step.
        names: The names of the keys whose values are read.
        counted: The keys that each episode must have. Those with rows must agree in its length.
    """

    def __init__(
        self, features: Sequence[records_pb2.Feature], windows: Sequence[datasets_pb2.Window]
    ) -> None:
        self.step_features = step_features(features, windows)
        self.names: list[str] = []
        by_name = {window.feature: window for window in windows}
        as_lists = {message.name for message in self.step_features if message.is_feature_list}
        counted, read = [], []
        for feature in specs_of(features):
            window, keys = by_name.get(feature.name), keys_of(feature)
            for key in keys:
                width = _width(feature, key is keys[-1]) if window else 0
                counted.append(_counted(feature, key, width, bool(window)))
                if feature.is_only_checked:
                    continue
                has_mask = window and window.is_stacked and key is keys[-1]
                self.names.append(key.name)
                read.append(
                    _loops.KeyWindow(
                        key.name.encode(),
                        not key.needs_steps,
                        width,
                        list(window.offsets) if window else [],
                        feature.name in as_lists,
                        mask_name(feature.name).encode() if has_mask else b"",
                    )
                )
        self.counted = tuple(sorted(counted, key=lambda key: key.name))
        self.native = _loops.StepWindows(CRC32C, read, EPISODE_INDEX, STEP_INDEX)


def step_keys(
    features: Sequence[records_pb2.Feature], windows: Sequence[datasets_pb2.Window]
) -> StepKeys:
    """Remembers the last few, since a short call would spend much of its time on making them."""
    request = datasets_pb2.StepsRequest(features=features, windows=windows).SerializeToString()
    return _remembered(request) if len(request) < _REMEMBERED_BYTES else StepKeys(features, windows)


@lru_cache(maxsize=16)
def _remembered(serialized: bytes) -> StepKeys:
    request = datasets_pb2.StepsRequest.FromString(serialized)
    return StepKeys(request.features, request.windows)


def _width(feature: FeatureSpec, holds_values: bool) -> int:
    row = feature.dimensions[1:]
    if not holds_values:  # It has the shape of each row.
        return len(row)
    if feature.encoding:
        return 1
    return 0 if FREE in row else math.prod(row)


def _counted(feature: FeatureSpec, key: FeatureSpec, width: int, has_rows: bool) -> CountedKey:
    return CountedKey(
        key.name,
        str(feature),
        feature.dimensions[0] if has_rows else None,
        stored_kind(key),
        width,
        takes_context=not key.needs_steps,
        is_encoded=bool(key.encoding),
        is_optional=feature.default is not None,
    )


def episode_lengths(keys: Sequence[CountedKey], found: Offsets) -> Offsets:
    """Works out the lengths from each key's kind and count in each episode.

    Raises ItemError for an episode that has no one length.
    """
    for key, own in zip(keys, found, strict=True):
        if not key.is_optional and (at := first_true(own[:, 0] == _ABSENT)) is not None:
            raise bad_item(at, f"feature {quote(key.name)} is missing and has no default")
    lengths = [_lengths(key, *found[at].T) for at, key in enumerate(keys) if key.rows is not None]
    keys = [key for key in keys if key.rows is not None]
    for key, own in zip(keys, lengths, strict=True):
        if (at := first_true(own != lengths[0])) is not None:
            first = keys[0]
            note = "; each encoded value counts as one step" * (first.is_encoded or key.is_encoded)
            raise bad_item(
                at,
                f"the features of an episode must agree in length, but {quote(first.name)} has "
                f"{lengths[0][at]} steps as {first.shape}, and {quote(key.name)} has {own[at]} as "
                f"{key.shape}{note}",
            )
    return lengths[0] if keys else np.zeros(found.shape[1], np.int64)


def _lengths(key: CountedKey, kinds: Offsets, counts: Offsets) -> Offsets:
    where, is_list = f"feature {quote(key.name)}", (kinds != STEPS) & (counts > 0)
    if (at := first_true(is_list & (kinds != key.kind))) is not None:
        wanted, got = KIND_NAMES[key.kind], KIND_NAMES.get(int(kinds[at]), "no list")
        raise bad_item(at, f"{where}: wanted {wanted} for {key.shape}, but got {got}")
    width = max(1, key.width)
    if (at := first_true(is_list & (counts % width > 0 if key.width else True))) is not None:
        raise bad_item(at, f"{where}: a list of {counts[at]} does not make rows of {key.shape}")
    lengths = np.where(is_list, counts // width, counts)
    if key.rows != FREE and (at := first_true(lengths != key.rows)) is not None:
        raise bad_item(at, f"{where}: {key.shape} takes {key.rows} steps, but got {lengths[at]}")
    return lengths
