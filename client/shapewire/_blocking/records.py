"""The blocking client's methods for TFRecord files."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence

from shapewire import aio
from shapewire._base.buffers import Array
from shapewire._blocking.dataset import Dataset
from shapewire._features import Column, Feature, Image, Ragged
from shapewire._records.info import FileInfo, RecordsInfo
from shapewire._records.plan import OnSkip
from shapewire._rpc.coroutines import drive, run
from shapewire._sources import Sources
from shapewire._strings import StringsLike, StringTensor

_AS_STORED = Image()


class RecordMethods:
    _core: aio.Client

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
    ) -> Generator[StringTensor, None, None]:
        """Batches of raw records. The arguments and errors are `read_examples`'s.

        Examples:
            >>> [len(batch) for batch in client.read_records("examples/data/train.tfrecord", 4)]
            [4, 4, 2]
        """
        return drive(
            self._core.read_records(
                source,
                batch_size,
                split=split,
                shard=shard,
                drop_remainder=drop_remainder,
                skip_damaged=skip_damaged,
                on_skip=on_skip,
                timeout=timeout,
            )
        )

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
    ) -> Generator[dict[str, Column], None, None]:
        """Batches of tf.train.Example records: an array, StringTensor or Ragged a feature.

        Every good record before an error is given first. A broken connection is resumed.

        Args:
            source: One source or a list, plain or compressed. A path may be a glob or a folder,
                whose files are read in the order of their names, or a TFDS folder.
            split: Of a TFDS folder, as in `dataset`.
            shard: `(index, count)`: one of `count` shards that together hold each record once.
            drop_remainder: Leaves out a last batch that is short.
            skip_damaged: Reads on past damage, and tells `on_skip` what it dropped. With no
                `on_skip`, each report is a DataWarning.
            timeout: For the whole read. The client's default does not apply.

        Raises:
            DataLossError: A file is damaged. The message has the record's number and offset.
            InvalidArgumentError: A record is not an Example, or lacks a feature as described.

        Examples:
            >>> features = {"id": sw.Feature("s64[]"), "tokens": sw.Feature("s64[?]")}
            >>> batch = next(client.read_examples("examples/data/*.tfrecord", features, 2))
            >>> batch["id"].tolist(), [row.tolist() for row in batch["tokens"].rows()]
            ([0, 1], [[100], [100, 101]])
        """
        return drive(
            self._core.read_examples(
                source,
                features,
                batch_size,
                split=split,
                shard=shard,
                drop_remainder=drop_remainder,
                skip_damaged=skip_damaged,
                on_skip=on_skip,
                timeout=timeout,
            )
        )

    def parse_examples(
        self, items: StringsLike, features: Mapping[str, Feature], *, timeout: float | None = None
    ) -> dict[str, Column]:
        """One batch, as `read_examples` gives it, from serialized Examples that are in hand.

        Examples:
            >>> records = next(client.read_records("examples/data/train.tfrecord", 3))
            >>> client.parse_examples(records, {"id": sw.Feature("u8[]")})
            {'id': array([0, 1, 2], dtype=uint8)}
        """
        return run(self._core.parse_examples(items, features, timeout=timeout))

    def decode_images(
        self, items: StringsLike, image: Image = _AS_STORED, *, timeout: float | None = None
    ) -> Array | Ragged:
        """Encoded images as an array or, with no size, as a Ragged whose `rows()` are they.

        The array's shape is `(*items.shape, height, width, channels)`.

        Raises:
            DataLossError: An item is no image, or is cut or damaged. The message has its number.
            InvalidArgumentError: It is animated, or has 16 bits and `image` names no `dtype`.
            ResourceExhaustedError: It has over 2^28 pixels.

        Examples:
            >>> encoded = client.dataset("examples/data/shapes", split="test").take([0, 1])["image"]
            >>> client.decode_images(encoded, sw.Image((8, 8), channels=1)).shape
            (2, 8, 8, 1)
        """
        return run(self._core.decode_images(items, image, timeout=timeout))

    def inspect_records(
        self,
        source: Sources,
        *,
        split: str | None = None,
        on_damage: OnSkip = None,
        timeout: float | None = None,
    ) -> RecordsInfo:
        """Reads every record, to count them and to work out the features that read them.

        Args:
            source: What `read_examples` takes.
            split: Of a TFDS folder. By default, all of them.
            on_damage: Hears of damage, in place of its being raised. The result then describes the
                records before it.
            timeout: For the whole read. The client's default does not apply.

        Raises:
            InvalidArgumentError: The first file is not a TFRecord file.

        Examples:
            >>> info = client.inspect_records("examples/data/*.tfrecord")
            >>> info.count, info.features["tokens"].shape
            (10, 's64[?]')
        """
        return run(
            self._core.inspect_records(source, split=split, on_damage=on_damage, timeout=timeout)
        )

    def list_files(
        self, source: Sources, *, split: str | None = None, timeout: float | None = None
    ) -> list[FileInfo]:
        """The files that paths, globs and folders stand for, in the order of a read.

        Only a few bytes of each are read. With an address, the sources are ServerFiles.

        Args:
            split: Of a TFDS folder. By default, all of them.

        Examples:
            >>> [file.is_compressed for file in client.list_files("examples/data/*.tfrecord")]
            [False]
        """
        return run(self._core.list_files(source, split=split, timeout=timeout))

    def dataset(
        self,
        source: Sources,
        features: Mapping[str, Feature] | Sequence[str] | None = None,
        split: str | None = None,
        *,
        timeout: float | None = None,
    ) -> Dataset:
        """Files of records or TFDS folders as numbered records, to take or to walk in batches.

        Each file is indexed once, and the index is cached. A compressed file is read whole for it.

        Args:
            source: Paths, globs or folders of shards, or one TFDS folder. With an address, they are
                ServerFiles.
            features: None gives raw records, or a TFDS folder's own features. A list of names picks
                some of those.
            split: Of a TFDS folder, such as "train" or "train[:10%]+test". It may be left out if
                there is only one.
            timeout: For the indexing. The client's default does not apply.

        Examples:
            >>> data = client.dataset("examples/data/*.tfrecord", {"tokens": sw.Feature("s32[?]")})
            >>> len(data), data[1]
            (10, {'tokens': array([100, 101], dtype=int32)})
        """
        return Dataset(run(self._core.dataset(source, features, split, timeout=timeout)))
