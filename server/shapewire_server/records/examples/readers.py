"""A request's features, ready to be read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from shapewire._base.limits import MAX_FEATURES
from shapewire._errors import Error, located, quote
from shapewire._strings import StringTensor, offsets_of
from shapewire._wire.features import RAW_RECORD, FeatureSpec, sent_features, specs_of
from shapewire._wire.images import ImageSpec
from shapewire.v1 import images_pb2, records_pb2
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.records.codecs.image import ImageReader
from shapewire_server.records.examples.columns import ColumnReader
from shapewire_server.runtime.allowance import Allowance, Unmetered

_SMALL = 256  # Bytes of a message, or elements of a default.


def reader_for(
    messages: Sequence[records_pb2.Feature],
    allowance: Allowance,
    draws: tuple[int, int] | None = None,
) -> tuple[list[FeatureSpec], RunReader]:
    """Returns the columns that a read sends, and their reader.

    Args:
        draws: The seed and the epoch, for random crops and flips.
    """
    return with_images(*stored_reader_for(messages, allowance), draws)


def image_reader_for(message: images_pb2.Image) -> tuple[list[FeatureSpec], RunReader]:
    """Is `reader_for`, for records that are each one image."""
    return with_images([replace(RAW_RECORD, image=ImageSpec.of(message))], ColumnReader([]))


def with_images(
    features: list[FeatureSpec], stored: RunReader, draws: tuple[int, int] | None = None
) -> tuple[list[FeatureSpec], RunReader]:
    if not any(feature.image for feature in features):
        return features, stored
    return [feature.decoded for feature in features], ImageReader(stored, features, draws)


def stored_reader_for(
    messages: Sequence[records_pb2.Feature], allowance: Allowance
) -> tuple[list[FeatureSpec], ColumnReader]:
    """Is `reader_for`, with images left encoded.

    A short call would spend most of its time on this, so the last few readers are remembered,
    unless they have large defaults.
    """
    is_small = all(
        not message.WhichOneof("default_value")
        or (message.ByteSize() < _SMALL and abs(math.prod(message.dimensions)) < _SMALL)
        for message in messages
    )
    if not is_small or len(messages) > MAX_FEATURES:
        return _reader_for(messages, allowance)
    return _remembered(tuple(message.SerializeToString() for message in messages), allowance.limit)


@lru_cache(maxsize=8)
def _remembered(messages: tuple[bytes, ...], limit: int) -> tuple[list[FeatureSpec], ColumnReader]:
    parsed = list(map(records_pb2.Feature.FromString, messages))
    return _reader_for(parsed, Allowance(limit, Unmetered()))


def _reader_for(
    messages: Sequence[records_pb2.Feature], allowance: Allowance
) -> tuple[list[FeatureSpec], ColumnReader]:
    features = features_from(messages, allowance)
    return sent_features(features), ColumnReader(features)


def features_from(
    messages: Sequence[records_pb2.Feature], allowance: Allowance
) -> list[FeatureSpec]:
    features = []
    for feature in specs_of(messages):
        try:
            allowance.check(feature.items * feature.item_size, str(feature))
            features.append(_with_whole_default(feature, allowance))
        except Error as error:
            raise located(error, f"feature {quote(feature.name)}") from None
    return features


def _with_whole_default(feature: FeatureSpec, allowance: Allowance) -> FeatureSpec:
    default = feature.default
    if default is None or feature.is_ragged:
        return feature
    if isinstance(default, StringTensor):
        if len(default) == 1:
            allowance.hold(feature.items * (len(default.data) + 16))
            lengths = np.full(feature.items, len(default.data))
            default = StringTensor(np.tile(default.data, feature.items), offsets_of(lengths))
    elif len(default) == feature.item_size:
        allowance.hold(feature.items * len(default))
        default = np.tile(default, feature.items)
    return replace(feature, default=default)
