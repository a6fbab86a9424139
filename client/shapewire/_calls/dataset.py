"""A data set, and a walk through its batches."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapewire._calls import Calls
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote
from shapewire._features import Column, Feature, Image
from shapewire._records.cold_start import ColdStart
from shapewire._records.contents import Contents
from shapewire._records.plan import OnSkip, SkipReporter
from shapewire._records.position import Position
from shapewire._records.reading import read_epoch, read_one_batch
from shapewire._records.steps import StepContents, StepPlan
from shapewire._rpc.coroutines import closing_in_any_order
from shapewire._rpc.session import Session
from shapewire._strings import Offsets
from shapewire._wire.streams import StreamReader
from shapewire.v1 import datasets_pb2


class Dataset:
    """Numbered records. Get one from `dataset`. `len` is plain, and `data[i]` is awaited."""

    def __init__(self, client: Calls, contents: Contents) -> None:
        self._client = client
        self._contents = contents

    @property
    def features(self) -> dict[str, Feature] | None:
        """What is read of each record, or None for its bytes."""
        features = self._contents.features
        return features and dict(features)

    @property
    def label_names(self) -> dict[str, list[str]]:
        """For each of a TFDS folder's class labels, the name of each class."""
        return self._contents.label_names

    @property
    def images(self) -> dict[str, Image]:
        """For each feature that a TFDS folder declares as images, their size, channels and type."""
        return dict(self._contents.images)

    def decode(self, images: Mapping[str, Image] | None = None) -> Dataset:
        """The same records, with these features decoded. By default, all of `images`."""
        return Dataset(self._client, self._contents.decoding(images))

    async def steps(
        self, windows: Mapping[str, int | Iterable[int]], *, timeout: float | None = None
    ) -> Dataset:
        """The single steps of these episodes, each with these offsets of these features."""
        plan = StepPlan(self._contents, windows)
        lengths = await count_steps(self._client, plan.request(), timeout)
        return Dataset(self._client, StepContents(plan, lengths))

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        """How many steps each episode has. Only what `steps` gives has this."""
        if not isinstance(self._contents, StepContents):
            raise AttributeError("only a data set of steps has episode_lengths; call steps first")
        return self._contents.episode_lengths.copy()

    def __len__(self) -> int:
        return self._contents.count

    def __repr__(self) -> str:
        # Grain tells by this whether a checkpoint is of the same data.
        return f"<Dataset {self._contents.digest} of {len(self)} {self._contents.item}s>"

    async def __getitem__(self, index: int) -> Any:
        try:
            number = operator.index(index)
        except TypeError:
            raise InvalidArgumentError(
                f"wanted one record's number, but got {quote(repr(index))}; take() reads several"
            ) from None
        return (await self._records([number]))[0]

    __iter__ = None  # Python would otherwise make coroutines for ever.

    async def take(self, indices: Iterable[int], *, timeout: float | None = None) -> Any:
        """Those records, in that order, as one batch."""
        contents = self._contents
        numbers = contents.numbers(indices)
        request = contents.take_request(numbers)
        read_reply = functools.partial(read_one_batch, contents.specs, len(numbers))
        return contents.batch(
            await self._client._exchange(
                "Datasets/TakeRecords", lambda: request, read_reply, timeout
            )
        )

    def batches(
        self,
        batch_size: int,
        seed: int | None = None,
        epochs: int | range | None = 1,
        shard: tuple[int, int] | None = None,
        drop_remainder: bool = False,
        state: Mapping[str, Any] | None = None,
        *,
        part: tuple[int, int] | None = None,
        interleave: bool = False,
        skip_damaged: bool = False,
        on_skip: OnSkip = None,
    ) -> Batches:
        """Each record once an epoch, shuffled if there is a seed."""
        position = Position(
            self._contents, batch_size, seed, epochs, shard, part, interleave, drop_remainder, state
        )
        report = SkipReporter(skip_damaged, on_skip)
        return Batches(self._client._session, self._contents, position, report)

    async def _index_steps(self, timeout: float | None) -> None:
        request = datasets_pb2.StepsRequest(excerpts=self._contents.excerpts)
        await count_steps(self._client, request, timeout)

    async def _records(self, indices: Iterable[int]) -> list[Any]:
        numbers = self._contents.numbers(indices)
        return self._contents.records(await self.take(numbers), len(numbers))


class Batches:
    """An iterator that can say where it is. After an error, it tries the same batch again."""

    def __init__(
        self, session: Session, contents: Contents, position: Position, report: SkipReporter
    ) -> None:
        self._report = report
        self._session = session
        self._contents = contents
        self._position = position
        self._reading: AsyncGenerator[list[Column], None] | None = None
        self._is_closed = False
        self._in_use = threading.Lock()

    def state(self) -> dict[str, Any]:
        """Small, and ready for JSON. As `state=`, it goes on with the next batch."""
        return self._position.state()

    async def close(self) -> None:
        """Ends the read now, and not when the iterator is dropped."""
        with self._alone():
            self._is_closed = True
            if self._reading:
                await self._reading.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        with self._alone():
            if self._is_closed:
                raise StopAsyncIteration
            if self._reading is None:
                self._reading = _read_on(self._session, self._position, self._report)
            try:
                batch = self._contents.batch(await anext(self._reading))
            except BaseException:
                self._reading = None
                raise
            self._position.batch += 1
            return batch

    def _place(self) -> tuple[int, int]:
        return self._position.epoch, self._position.batch

    def _go_back(self, place: tuple[int, int]) -> None:
        """Uncounts a batch that never reached the caller."""
        if place != self._place():
            self._reading = None
            self._position.epoch, self._position.batch = place

    def _alone(self) -> threading.Lock:
        """Returns the lock for a `with`. Only a bare one is sure to be released after Ctrl-C."""
        if self._in_use.locked():
            raise FailedPreconditionError(
                "another thread or task is waiting for a batch of this iterator; "
                "give each its own, with part="
            )
        return self._in_use


async def count_steps(
    client: Calls, request: datasets_pb2.StepsRequest, timeout: float | None
) -> Offsets:
    """Has the files' steps indexed, and returns the length of each episode."""

    async def read_reply(reply: StreamReader) -> Offsets:
        lengths = [np.empty(0, np.int64)]
        with ColdStart("shapewire index --steps") as cold_start:
            while counts := await reply.next_header(datasets_pb2.StepCounts):
                if counts.HasField("indexing"):
                    cold_start.show(counts.indexing)
                lengths.append(np.array(counts.episode_lengths, np.int64))
        return np.concatenate(lengths)

    # It may read every record, so the client's default timeout is not for it.
    timeout = math.inf if timeout is None else timeout
    return await client._exchange("Datasets/CountSteps", lambda: [request], read_reply, timeout)


async def _read_on(
    session: Session, position: Position, report: SkipReporter
) -> AsyncGenerator[list[Column], None]:
    """Gives the batches from `position` on. Whoever takes one counts it there."""
    with closing_in_any_order():
        while plan := position.next_plan(report, private=session.is_private):
            async with aclosing(read_epoch(session, plan)) as batches:
                async for batch in batches:
                    yield batch
