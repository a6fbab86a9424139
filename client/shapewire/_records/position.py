"""Where a walk through a data set's batches has got to, and that as a saved state.

Users keep states in their checkpoints, so every later release must read each of these formats:

1. Every shard has the same number of records, and no parts are interleaved. A walk that goes on
   from such a state keeps to those rules, so that its records and their order stay as they were.
   The state may lack the digest of the data's checksums.
2. The first shards have a spare record each, and the state says whether parts are interleaved.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote
from shapewire._records.contents import Contents
from shapewire._records.plan import SkipReporter, shard_of
from shapewire._shape import whole_number
from shapewire._wire.features import FeatureSpec
from shapewire._wire.shards import ShardBatches
from shapewire._wire.streams import Part
from shapewire.v1 import datasets_pb2, records_pb2

STATE_VERSION = 2
_OTHER_DATA = {
    "names": "the files have other names, or come in another order",
    "sizes": "the files have other sizes",
    "counts": "other records of the files are taken",
    "steps": "the steps have other windows, or the episodes other lengths",
}


class Position:
    """A place in a walk through epochs, which starts at `state` if there is one.

    Attributes:
        epoch: That of the last batch that was given, or else the first.
        batch: How many of that epoch have been given.
    """

    def __init__(
        self,
        contents: Contents,
        batch_size: int,
        seed: int | None = None,
        epochs: int | range | None = 1,
        shard: tuple[int, int] | None = None,
        part: tuple[int, int] | None = None,
        interleave: bool = False,
        drop_remainder: bool = False,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        self._contents = contents
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._seed = None if seed is None else whole_number("seed", seed, 0, (1 << 64) - 1)
        if seed is None:
            contents.check_not_random()
        self._shard, self._part = shard_of(shard), shard_of(part, "part")
        self._drop_remainder = bool(drop_remainder)
        self._first_epoch, self._end_epoch = _bounds_of(epochs)
        self._version = STATE_VERSION if state is None else _version_of(state)
        self._interleave = bool(interleave) and self._part.total > 1 and self._version > 1
        if state is not None:
            self._check_is_of_this_read(state)
        count = contents.count - (contents.count % self._shard.total if self._version == 1 else 0)
        self._in_shard = ShardBatches.of(count, self._shard, self._batch_size, self._drop_remainder)
        self._batches = self._in_shard.of_part(self._part, self._interleave)
        if epochs is None and not self._batches:
            cause = f"a shard's {contents.count // self._shard.total} records make no batch"
            if self._in_shard.count:
                cause = (
                    f"a shard's {self._in_shard.count} batches leave none for part "
                    f"{self._part.number} of {self._part.total}"
                )
            raise InvalidArgumentError(f"{cause}, so endless epochs would give none")
        self.epoch, self.batch = (self._first_epoch, 0) if state is None else self._place_in(state)

    def next_plan(self, report: SkipReporter, *, private: bool) -> EpochPlan | None:
        """Asks for the next batches, to the end of their epoch if one request can. None ends."""
        epoch, batch = self.epoch, self.batch
        if batch == len(self._batches):
            epoch, batch = epoch + 1, 0
        if epoch >= self._end_epoch or not self._batches:
            return None
        self.epoch, self.batch = epoch, batch
        request = datasets_pb2.EpochRequest(
            excerpts=self._contents.excerpts,
            features=self._contents.messages,
            seed=self._seed,
            epoch=epoch,
            shard_index=self._shard.number,
            shard_count=self._shard.total,
            batch_size=self._batch_size,
            takes_narrow_integers=not private,
            skip_damaged=report.skips,
            windows=self._contents.windows,
        )
        in_shard, rest = self._in_shard, self._batches[batch:]
        if self._interleave and len(rest) > 1:
            if in_shard.start_of(rest[-1]) % self._batch_size:  # It starts in another's turn.
                rest = rest[:-1]
            request.turn_index, request.turn_count = self._part
            request.start = batch * self._batch_size
            request.stop = (batch + len(rest) - 1) * self._batch_size + in_shard.size_of(rest[-1])
        else:
            request.start, request.stop = map(in_shard.start_of, (rest[0], rest[-1] + 1))
        return EpochPlan(self._contents, request, map(in_shard.size_of, rest), report)

    def state(self) -> dict[str, Any]:
        place = {"version": self._version, "epoch": self.epoch, "batch": self.batch}
        data = self._contents.identity | {"checksums": self._contents.checksums}
        return place | self._settings() | {"data": data}

    def _settings(self) -> dict[str, Any]:
        settings = {
            "seed": self._seed,
            "batch_size": self._batch_size,
            "shard": list(self._shard),
            "part": list(self._part),
            "drop_remainder": self._drop_remainder,
        }
        return settings | {"interleave": self._interleave} if self._version > 1 else settings

    def _check_is_of_this_read(self, state: Mapping[str, Any]) -> None:
        if not (
            state.keys() >= {"epoch", "batch", "data", *self._settings()}
            and isinstance(state["data"], Mapping)
        ):
            raise _not_a_state(state)
        if differences := list(self._differences(state)):
            raise InvalidArgumentError(f"the state is of another read: {'; '.join(differences)}")

    def _differences(self, state: Mapping[str, Any]) -> Iterable[str]:
        for name, now in self._settings().items():
            then = list(state[name]) if isinstance(state[name], tuple) else state[name]
            if then != now:
                yield f"{name} was {str(then)[:50]}, and is now {now}"
        if ("steps" in state["data"]) != ("steps" in self._contents.identity):
            was = "steps" if "steps" in state["data"] else "records"
            yield f"it was of {was}, and is now of {self._contents.item}s"
            return
        is_alike = True
        for name, now in self._contents.identity.items():
            if (then := state["data"].get(name)) != now:
                is_alike = False
                yield _OTHER_DATA.get(name) or f"it had {str(then)[:50]} {name}, and now has {now}"
        checksums = self._contents.checksums
        if is_alike and state["data"].get("checksums", checksums) != checksums:
            yield "the files were written again, with other records or in another order"

    def _place_in(self, state: Mapping[str, Any]) -> tuple[int, int]:
        epoch = whole_number("the state's epoch", state["epoch"])
        if not self._first_epoch <= epoch < max(self._end_epoch, self._first_epoch + 1):
            raise InvalidArgumentError(
                f"the state is in epoch {epoch}, counted from 0, which `epochs` does not include"
            )
        return epoch, whole_number("the state's batch", state["batch"], 0, len(self._batches))


class EpochPlan:
    method = "Datasets/ReadEpoch"
    repeatable = True

    def __init__(
        self,
        contents: Contents,
        request: datasets_pb2.EpochRequest,
        batch_sizes: Iterator[int],
        report: SkipReporter,
    ) -> None:
        self.report = report
        self.batch_sizes = batch_sizes
        self.features: Sequence[FeatureSpec] = contents.specs
        self._request = request

    @property
    def position(self) -> int:
        """Just after the last record that has arrived, or was skipped."""
        return self._request.start

    def parts(self) -> list[Part]:
        return [copy.deepcopy(self._request)]

    def note(self, run: records_pb2.RecordRun) -> None:
        self._request.start = run.position


def _version_of(state: object) -> int:
    if not (isinstance(state, Mapping) and "version" in state):
        raise _not_a_state(state)
    if state["version"] not in range(1, STATE_VERSION + 1):
        raise FailedPreconditionError(
            f"the state is of format {quote(str(state['version']))}, but this release reads "
            f"only up to {STATE_VERSION}; upgrade shapewire"
        )
    return int(state["version"])


def _not_a_state(state: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"wanted what state() gave, but got {quote(str(state))}")


def _bounds_of(epochs: int | range | None) -> tuple[int, float]:
    if epochs is None:
        return 0, math.inf
    if not isinstance(epochs, range):
        return 0, whole_number("epochs", epochs)
    if epochs.step != 1:
        raise InvalidArgumentError(f"a range of epochs has a step of 1, but got {epochs}")
    return whole_number("the first epoch", epochs.start), epochs.stop
