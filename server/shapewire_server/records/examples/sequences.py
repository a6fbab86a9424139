"""Checks that the features of one sequence, such as an episode's steps, agree in its length.

The length is not stored. A feature that is described with the wrong width gets another one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._errors import quote
from shapewire._wire.columns import buffer_count, value_buffer_count
from shapewire._wire.features import FeatureSpec
from shapewire_server.formats.spans import bad_item, first_true


class _Level(NamedTuple):
    """One ragged level of one feature."""

    feature: FeatureSpec
    depth: int
    buffer: int  # Which of a run's buffers holds its splits.


class SequenceCheck:
    def __init__(self, features: Sequence[FeatureSpec]) -> None:
        firsts: dict[tuple[int, ...], _Level] = {}
        self._pairs: list[tuple[_Level, _Level]] = []
        buffer = 0
        for feature in features:
            for depth in range(min(feature.levels, len(feature.sequences))):
                level = _Level(feature, depth, buffer + value_buffer_count(feature) + depth)
                if (first := firsts.setdefault(feature.sequences[: depth + 1], level)) is not level:
                    self._pairs.append((first, level))
            buffer += buffer_count(feature)
        self._pairs.sort(key=lambda pair: pair[0].depth)  # Inner lists pair up once outer ones do.

    def check(self, buffers: Sequence[ByteArray]) -> None:
        """Raises ItemError for a record in which two features disagree."""
        for one, other in self._pairs:
            if buffers[one.buffer].tobytes() == buffers[other.buffer].tobytes():
                continue
            ones, others = (np.diff(buffers[level.buffer].view(np.int64)) for level in (one, other))
            at = record = first_true(ones != others) or 0
            for outer in reversed(buffers[one.buffer - one.depth : one.buffer]):
                record = int(np.searchsorted(outer.view(np.int64), record, "right")) - 1
            raise bad_item(
                record,
                f"the features of one sequence must agree in length, but {quote(one.feature.name)} "
                f"has {ones[at]} items as {one.feature}, and {quote(other.feature.name)} has "
                f"{others[at]} as {other.feature}; if features.json is wrong, mend it or pass "
                "features of your own",
            )
