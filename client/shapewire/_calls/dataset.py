"""A data set, and a walk through its batches."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self

from shapewire._calls import Calls
from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote
from shapewire._features import Column, Feature, Image
from shapewire._records.contents import Contents
from shapewire._records.plan import OnSkip, SkipReporter
from shapewire._records.position import Position
from shapewire._records.reading import read_epoch, read_one_batch
from shapewire._rpc.coroutines import closing_in_any_order
from shapewire._rpc.session import Session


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

    def __len__(self) -> int:
        return self._contents.count

    def __repr__(self) -> str:
        # Grain tells by this whether a checkpoint is of the same data.
        return f"<Dataset {self._contents.digest} of {len(self)} records>"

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


async def _read_on(
    session: Session, position: Position, report: SkipReporter
) -> AsyncGenerator[list[Column], None]:
    """Gives the batches from `position` on. Whoever takes one counts it there."""
    with closing_in_any_order():
        while plan := position.next_plan(report, private=session.is_private):
            async with aclosing(read_epoch(session, plan)) as batches:
                async for batch in batches:
                    yield batch
