"""Decodes string columns as images.

It follows the feature's own codec, and so takes strings of any shape, however they were stored.
"""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Sequence

import numpy as np

from shapewire._base.buffers import ByteArray
from shapewire._base.tasks import Task
from shapewire._errors import Error, located, quote
from shapewire._shape import FREE
from shapewire._strings import Offsets, offsets_of
from shapewire._wire.columns import buffer_count
from shapewire._wire.features import FeatureSpec
from shapewire_server.formats.images import decode_images
from shapewire_server.formats.owned_buffers import fit_to_keep
from shapewire_server.formats.record_ranges import Records, count_of
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.records.codecs.contract import RunReader
from shapewire_server.runtime.allowance import Allowance


class ImageReader(RunReader):
    """Reads what `stored` does, with the images decoded.

    Args:
        features: Those whose columns `stored` gives.
        draws: The seed and the epoch, without which nothing may be random.
    """

    def __init__(
        self, stored: RunReader, features: Sequence[FeatureSpec], draws: tuple[int, int] | None
    ) -> None:
        self._stored, self._features, self._draws = stored, features, draws
        self.fixed_bytes, self.may_swell = stored.fixed_bytes, stored.may_swell
        for feature in features:
            if feature.image:
                try:
                    if draws is None:
                        feature.image.check_not_random()
                except Error as error:
                    raise _in(feature, error) from None
                if (column := feature.decoded).is_ragged:
                    self.may_swell = True
                else:
                    self.fixed_bytes += column.items * column.item_size

    def read(self, ranges: Sequence[Records], allowance: Allowance) -> Task[list[ByteArray]]:
        rest, buffers = iter((yield from self._stored.read(ranges, allowance))), []
        items = np.zeros(count_of(ranges), np.int64)
        if self._draws:
            items = np.concatenate([records.item_numbers() for records in ranges])
        for feature in self._features:
            column = list(itertools.islice(rest, buffer_count(feature)))
            if feature.image:
                key = self._key_of(feature)
                column = yield from _decoded(feature, column, key, items, allowance)
            buffers += column
        return buffers

    def _key_of(self, feature: FeatureSpec) -> int:
        seed, epoch = self._draws or (0, 0)
        words = f"{seed} {epoch} {feature.name}".encode()
        return int.from_bytes(hashlib.shake_128(words).digest(8), "little")


def _decoded(
    feature: FeatureSpec, column: list[ByteArray], key: int, items: Offsets, allowance: Allowance
) -> Task[list[ByteArray]]:
    """Takes the buffers of a string column, and gives those of its images."""
    assert feature.image
    offsets, data, *indexes = column
    splits = [buffer.view(np.int64) for buffer in indexes[: feature.levels]]
    firsts = np.arange(len(items) + 1)  # Each record's first image.
    for level in splits:
        firsts = level[firsts]
    firsts = firsts * feature.items
    encoded, counts = Spans.of(data, offsets.view(np.int64)), np.diff(firsts)
    try:
        images = yield from decode_images(
            encoded, feature.image, key, np.repeat(items, counts), allowance
        )
    except ItemError as failure:
        record = int(np.searchsorted(firsts, failure.index, "right")) - 1
        error = _in(feature, failure.error, failure.index - firsts[record])
        raise ItemError(record, error, is_skippable=failure.is_skippable) from None
    if not feature.image.image.size:
        allowance.hold(16 * int(images.sizes[:, 0].sum()))
        levels = _levels(feature, splits, len(items), images.sizes)
        shapes = _shapes(feature, indexes, firsts, images.sizes)
        indexes = [fit_to_keep(index) for index in (*levels, shapes)]
    allowance.release(len(data))
    return [images.pixels, *indexes]


def _levels(
    feature: FeatureSpec, splits: list[Offsets], records: int, sizes: Offsets
) -> list[Offsets]:
    """Returns the splits of every level, now that each image's rows and pixels are two more."""
    levels, lists = list(splits), int(splits[-1][-1]) if splits else records
    for size in feature.sizes:
        levels.append(np.arange(lists + 1) * size)
        lists *= size
    heights, widths = sizes.T
    return [*levels, offsets_of(heights), offsets_of(np.repeat(widths, heights))]


def _shapes(
    feature: FeatureSpec, indexes: list[ByteArray], firsts: Offsets, sizes: Offsets
) -> Offsets:
    """Returns each record's sizes, or -1 unless its images are alike and so make one tensor."""
    counts, rank = np.diff(firsts), len(feature.dimensions)
    shapes = np.zeros((len(counts), rank + 2), np.int64)
    shapes[:, :rank] = feature.dimensions
    if feature.levels > 1:
        shapes[:, : feature.levels] = indexes[-1].view(np.int64).reshape(len(counts), -1)
    elif feature.dimensions[:1] == (FREE,):
        shapes[:, 0] = counts // math.prod(feature.sizes)
    shapes[counts > 0, rank:] = sizes[firsts[:-1][counts > 0]]
    is_unlike = (sizes != np.repeat(shapes[:, rank:], counts, axis=0)).any(1)
    shapes[(np.diff(offsets_of(is_unlike)[firsts]) > 0) | (shapes < 0).any(1)] = -1
    return shapes


def _in(feature: FeatureSpec, error: Error, image: int | None = None) -> Error:
    which = f", image {image}" if feature.dimensions and image is not None else ""
    return located(error, f"feature {quote(feature.name)}{which}") if feature.name else error
