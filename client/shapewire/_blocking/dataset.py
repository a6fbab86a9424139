"""The blocking data set, and its iterator of batches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shapewire import aio
from shapewire._errors import Error
from shapewire._features import Feature, Image
from shapewire._records.plan import OnSkip
from shapewire._records.single_records import SingleRecords
from shapewire._rpc.coroutines import run


class Dataset:
    """Numbered records. Get one from `Client.dataset`. It can be pickled, and threads may share it.

    `data[i]` is a dict of that record's arrays, bytes and StringTensors, or with no features, its
    bytes. That makes it a source for Grain, and a map-style data set for PyTorch's DataLoader.
    """

    def __init__(self, core: aio.Dataset) -> None:
        self._core = core

    @property
    def features(self) -> dict[str, Feature] | None:
        """What is read of each record, or None for its bytes."""
        return self._core.features

    @property
    def label_names(self) -> dict[str, list[str]]:
        """For each of a TFDS folder's class labels, the name of each class."""
        return self._core.label_names

    @property
    def images(self) -> dict[str, Image]:
        """For each feature that a TFDS folder declares as images, their size, channels and type."""
        return self._core.images

    def decode(self, images: Mapping[str, Image] | None = None) -> Dataset:
        """The same records, with these features decoded. By default, all of `images`.

        Any string feature can be decoded. An image's height, width and channels follow the
        feature's own sizes. Where its size is neither given nor declared, the column is a Ragged
        whose `rows()` are the records' images.

        Examples:
            >>> data = client.dataset("examples/data/shapes", split="train")
            >>> cropped = data.decode({"image": sw.Image((16, 16), fit="random_crop", flip=True)})
            >>> next(cropped.batches(8, seed=0))["image"].shape
            (8, 16, 16, 3)
        """
        return Dataset(self._core.decode(images))

    def steps(
        self, windows: Mapping[str, int | Iterable[int]], *, timeout: float | None = None
    ) -> Dataset:
        """The single steps of these episodes, each with these offsets of these features.

        The first call reads the files once, to index them. After that, only the values that were
        asked for are read. Each step also has `episode_index` and `step_index`.

        Args:
            windows: For each feature, its offsets from the step, which are clamped to the episode.
                A list or a range adds a leading size, and brings NAME_is_pad. A bare integer adds
                neither. A feature of the whole episode takes 0.

        Raises:
            InvalidArgumentError: An episode's features disagree in length.
            FailedPreconditionError: A file is compressed, or is an ArrayRecord file.
            DataLossError: An episode is damaged.

        Examples:
            >>> data = client.dataset("examples/data/rlds_robot", split="train")
            >>> steps = data.steps({"steps/reward": 0, "steps/action": range(3)})
            >>> steps[2]["steps/action"].shape, steps[2]["steps/action_is_pad"].tolist()
            ((3, 7), [False, False, True])
        """
        return Dataset(run(self._core.steps(windows, timeout=timeout)))

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        """How many steps each episode has. Only what `steps` gives has this."""
        return self._core.episode_lengths

    def __len__(self) -> int:
        return len(self._core)

    def __repr__(self) -> str:
        return repr(self._core)

    def __getitem__(self, index: int) -> Any:
        record = self._single_records.get(index)
        return run(self._core[index]) if record is None else record

    def __getstate__(self) -> dict[str, Any]:
        return {"_core": self._core}

    @cached_property
    def _single_records(self) -> SingleRecords:
        return SingleRecords(self._core._client._session, self._core._contents)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """With this, a DataLoader reads each batch in one call."""
        return run(self._core._records(indices))

    def take(self, indices: Iterable[int], *, timeout: float | None = None) -> Any:
        """Those records, in that order, as one batch. A negative index counts from the end.

        Raises:
            OutOfRangeError: There is no such record. It is an IndexError too.
            FailedPreconditionError: A record is in a compressed file, which has no random access.
            DataLossError: A record is damaged, or its file has changed.

        Examples:
            >>> data = client.dataset("examples/data/train.tfrecord", {"id": sw.Feature("s64[]")})
            >>> data.take([7, 0, -1])["id"].tolist()
            [7, 0, 9]
        """
        return run(self._core.take(indices, timeout=timeout))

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
        """Each record once an epoch. No batch holds records of two epochs.

        Args:
            seed: Shuffles, anew each epoch. The order depends only on the data, the seed, the
                epoch and the shard, and stays the same in later releases.
            epochs: How many, or a range of their numbers from 0. None never ends.
            shard: `(index, count)`. The shards together have each record once, and each has the
                same number of batches. Their last two batches may be short.
            drop_remainder: Gives only full batches, and leaves out the records that are left over.
            state: What `Batches.state` gave, to go on from there.
            part: `(index, count)`: one of `count` stretches of the shard's batches. Unlike shards,
                parts may differ by a batch.
            interleave: Gives a part every `count`-th batch in place of a stretch, so that workers
                who take turns keep the order. Each then decompresses all of a compressed file.
            skip_damaged: Drops a record whose checksum is wrong or whose image cannot be decoded,
                and tells `on_skip`. With no `on_skip`, each report is a DataWarning. The record's
                batch is one short, and may be empty, so every shard still has as many batches.

        Raises:
            InvalidArgumentError: The state is of other files or settings. It says what differs.
                Or the records are too few for every shard to have as many batches.

        Examples:
            >>> data = client.dataset("examples/data/train.tfrecord", {"id": sw.Feature("s64[]")})
            >>> batches = data.batches(4, seed=1)
            >>> first, state = next(batches), batches.state()
            >>> [len(batch["id"]) for batch in data.batches(4, seed=1, state=state)]
            [4, 2]
        """
        return Batches(
            self._core.batches(
                batch_size,
                seed,
                epochs,
                shard,
                drop_remainder,
                state,
                part=part,
                interleave=interleave,
                skip_damaged=skip_damaged,
                on_skip=on_skip,
            )
        )


class Batches:
    """An iterator that can say where it is. After an error, it tries the same batch again."""

    def __init__(self, core: aio.Batches) -> None:
        self._core = core

    def state(self) -> dict[str, Any]:
        """Small, and ready for JSON. As `state=`, it goes on with the next batch."""
        return self._core.state()

    def close(self) -> None:
        """Ends the read now, and not when the iterator is dropped."""
        run(self._core.close())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        place = self._core._place()
        try:
            return run(anext(self._core))
        except StopAsyncIteration:
            raise StopIteration from None
        except Error:
            raise
        except BaseException:  # Ctrl-C may land after the batch was counted.
            self._core._go_back(place)
            raise
