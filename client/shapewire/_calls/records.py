"""TFRecord files."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shapewire._base.buffers import Array, shaped
from shapewire._calls import Calls
from shapewire._calls.dataset import Dataset
from shapewire._errors import (
    DataLossError,
    InvalidArgumentError,
)
from shapewire._features import Column, Feature, Image, Ragged
from shapewire._records.cold_start import ColdStart
from shapewire._records.contents import Contents, dataset_request
from shapewire._records.info import FileInfo, RecordsInfo, file_info, records_info
from shapewire._records.plan import OnSkip, RecordsPlan, feature_messages
from shapewire._records.reading import read_batches, read_one_batch
from shapewire._rpc.retries import Deadline
from shapewire._shape import whole_number
from shapewire._sources import Sources
from shapewire._strings import StringsLike, StringTensor
from shapewire._wire.features import RAW_RECORD, FeatureSpec, specs_of
from shapewire._wire.images import ImageSpec, image_message
from shapewire._wire.streams import StreamReader
from shapewire._wire.tensors import strings_info, tensor_bytes
from shapewire.v1 import datasets_pb2, records_pb2

_AS_STORED = Image()


class RecordCalls(Calls):
    def read_records(
        self,
        source: Sources,
        batch_size: int = 256,
        *,
        split: str | None = None,
        shard: tuple[int, int] | None = None,
        drop_remainder: bool = False,
        skip_damaged: bool = False,
        on_skip: OnSkip = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[StringTensor, None]:
        """Batches of raw records. The arguments and errors are `read_examples`'s."""
        plan = RecordsPlan(
            source,
            None,
            shard,
            skip_damaged,
            on_skip,
            split=split,
            private=self._session.is_private,
        )
        return self._batches(plan, batch_size, operator.itemgetter(0), drop_remainder, timeout)

    def read_examples(
        self,
        source: Sources,
        features: Mapping[str, Feature],
        batch_size: int = 256,
        *,
        split: str | None = None,
        shard: tuple[int, int] | None = None,
        drop_remainder: bool = False,
        skip_damaged: bool = False,
        on_skip: OnSkip = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[dict[str, Column], None]:
        """Batches of tf.train.Example records: an array, StringTensor or Ragged a feature."""
        plan = RecordsPlan(
            source,
            features or {},
            shard,
            skip_damaged,
            on_skip,
            split=split,
            private=self._session.is_private,
        )
        as_batch = functools.partial(_by_name, plan.features)
        return self._batches(plan, batch_size, as_batch, drop_remainder, timeout)

    def _batches(
        self,
        plan: RecordsPlan,
        size: int,
        as_batch: Callable[[list[Column]], Any],
        drop_remainder: bool,
        timeout: float | None,
    ) -> AsyncGenerator[Any, None]:
        """Checks the arguments now. The read, and its timeout, start with the first batch."""
        plan.request.batch_size = whole_number("batch_size", size, 1)
        Deadline(timeout)
        return read_batches(self._session, plan, as_batch, bool(drop_remainder), timeout)

    async def parse_examples(
        self, items: StringsLike, features: Mapping[str, Feature], *, timeout: float | None = None
    ) -> dict[str, Column]:
        """One batch, as `read_examples` gives it, from serialized Examples that are in hand."""
        strings, messages = StringTensor.from_values(items), feature_messages(features)
        if strings.ndim > 1:
            raise InvalidArgumentError(
                f"wanted a flat list of Examples, but got {list(strings.shape)}"
            )
        specs = specs_of(messages)
        header = records_pb2.ParseExamplesHeader(features=messages, input=strings_info(strings))
        columns = await self._exchange(
            "Records/ParseExamples",
            lambda: [header, *tensor_bytes(strings)],
            functools.partial(read_one_batch, specs, strings.size),
            timeout,
        )
        return _by_name(specs, columns)

    async def decode_images(
        self, items: StringsLike, image: Image = _AS_STORED, *, timeout: float | None = None
    ) -> Array | Ragged:
        """Encoded images as an array or, with no size, as a Ragged whose `rows()` are they."""
        strings, message = StringTensor.from_values(items), image_message(image)
        column = replace(RAW_RECORD, image=ImageSpec.of(message)).decoded
        header = records_pb2.DecodeImagesHeader(image=message, input=strings_info(strings))
        (images,) = await self._exchange(
            "Records/DecodeImagesStream",
            lambda: [header, *tensor_bytes(strings)],
            functools.partial(read_one_batch, [column], strings.size),
            timeout,
        )
        assert not isinstance(images, StringTensor)
        return (
            images if isinstance(images, Ragged) else shaped(images, strings.shape + column.sizes)
        )

    async def inspect_records(
        self,
        source: Sources,
        *,
        split: str | None = None,
        on_damage: OnSkip = None,
        timeout: float | None = None,
    ) -> RecordsInfo:
        """Reads every record, to count them and to work out the features that read them."""
        summaries: list[records_pb2.RecordsSummary] = []  # Kept if the reply then fails.
        plan = RecordsPlan(
            source, None, None, False, None, split=split, private=self._session.is_private
        )
        header = records_pb2.InspectRecordsHeader(sources=plan.request.sources, split=split)

        async def read_reply(reply: StreamReader) -> None:
            summaries.append(await reply.header(records_pb2.RecordsSummary))

        try:
            await self._exchange(
                "Records/InspectRecords",
                lambda: plan.parts(lambda _: header),
                read_reply,
                _without_default(timeout),
                repeatable=plan.repeatable,
            )
        except DataLossError as damage:
            if not (summaries and on_damage):
                raise
            on_damage(damage)
        return records_info(summaries[-1])

    async def list_files(
        self, source: Sources, *, split: str | None = None, timeout: float | None = None
    ) -> list[FileInfo]:
        """The files that paths, globs and folders stand for, in the order of a read."""
        request = dataset_request(source, None, split, private=self._session.is_private)
        request.lists_only = True
        description = await self._exchange(
            "Datasets/DescribeDataset",
            lambda: [request],
            lambda reply: reply.header(datasets_pb2.DatasetDescription),
            timeout,
        )
        return list(map(file_info, description.excerpts))

    async def dataset(
        self,
        source: Sources,
        features: Mapping[str, Feature] | Sequence[str] | None = None,
        split: str | None = None,
        *,
        timeout: float | None = None,
    ) -> Dataset:
        """TFRecord files or a TFDS folder as numbered records, to take or to walk in batches."""
        request = dataset_request(source, features, split, private=self._session.is_private)
        wanted = dict(features) if isinstance(features, Mapping) else features and list(features)

        async def read_reply(reply: StreamReader) -> datasets_pb2.DatasetDescription:
            last = datasets_pb2.DatasetDescription()
            with ColdStart() as cold_start:
                while description := await reply.next_header(datasets_pb2.DatasetDescription):
                    if description.HasField("indexing"):
                        cold_start.show(description.indexing)
                    last = description
            return last

        description = await self._exchange(
            "Datasets/DescribeDataset", lambda: [request], read_reply, _without_default(timeout)
        )
        return Dataset(self, Contents(description, wanted))


def _by_name(features: Sequence[FeatureSpec], columns: list[Column]) -> dict[str, Column]:
    return {feature.name: column for feature, column in zip(features, columns, strict=True)}


def _without_default(timeout: float | None) -> float:
    """Turns off the client's default timeout, for a call that reads every record."""
    return math.inf if timeout is None else timeout
