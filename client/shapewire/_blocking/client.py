"""The blocking client itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from numpy.typing import DTypeLike

from shapewire import aio
from shapewire._base.buffers import Array
from shapewire._blocking.handles import PackedReader, StringListEncoder
from shapewire._blocking.queue import Queue
from shapewire._blocking.records import RecordMethods
from shapewire._blocking.tensor_file import TensorFile
from shapewire._calls.queues import QueueInfo
from shapewire._calls.tensorflow import StringListDecoder
from shapewire._errors import DataLossError
from shapewire._literal import Literal
from shapewire._rpc.coroutines import run
from shapewire._shape import Layout, Shape
from shapewire._sources import SourceLike
from shapewire._strings import StringsLike, StringTensor
from shapewire._wire.tensors import Tensor


class Client(RecordMethods):
    """Calls the services, here or on a server, from any number of threads. Get one from `connect`.

    It can be pickled, to hand it to another process. The pickle holds no token and no TLS key:
    workers of `multiprocessing` get them anyway, and any other process first calls `connect`.
    """

    def __init__(self, core: aio.Client) -> None:
        self._core = core

    def read_literal(
        self,
        source: SourceLike,
        shape: str | Shape,
        layout: str | Layout | Sequence[int] | None = None,
        offset: int | None = None,
        byte_order: str = "little",
        *,
        compression: str | None = None,
        timeout: float | None = None,
    ) -> Literal:
        """Reads one literal from bare elements. With no offset, it must be the whole source.

        Args:
            source: Bytes, a local path, a binary file (from its position) or a ServerFile.
            shape: Such as "f32[2,3]". Elements are taken in its layout's order, and `E(n)` in the
                layout means that they are bit-packed.
            layout: Replaces the shape's: a Layout, its text, or `minor_to_major` alone.
            offset: Bytes to skip, after decompression. With any offset, even 0, bytes after the
                literal are left alone.
            compression: Of the whole source: "ZLIB", "GZIP", "ZSTD" or "AUTO".

        Raises:
            OutOfRangeError: The source ends before the literal does.
            InvalidArgumentError: No offset is given, and the source goes on after the literal.

        Examples:
            >>> client.read_literal(bytes([1, 2, 3, 4]), "u8[2,2]{0,1}").to_numpy().tolist()
            [[1, 3], [2, 4]]
        """
        return run(
            self._core.read_literal(
                source, shape, layout, offset, byte_order, compression=compression, timeout=timeout
            )
        )

    def read_text_literal(
        self,
        source: SourceLike,
        allow_missing: bool = False,
        *,
        compression: str | None = None,
        timeout: float | None = None,
    ) -> Literal:
        r"""Reads a shape line and then `(i, j): value` lines. The last duplicate wins.

        Args:
            allow_missing: Elements that no line lists become NaN, with a DataWarning, if the type
                has a NaN.

        Raises:
            InvalidArgumentError: A line is wrong, and the message has its number; or an element
                is not listed, as in a file that was cut short.

        Examples:
            >>> client.read_text_literal(b"f32[2]\n(0): 1.5\n(1): -inf").to_numpy().tolist()
            [1.5, -inf]
        """
        return run(
            self._core.read_text_literal(
                source, allow_missing, compression=compression, timeout=timeout
            )
        )

    def open_packed(
        self, source: SourceLike, *, compression: str | None = None, timeout: float | None = None
    ) -> PackedReader:
        """Opens a source that holds packed literals in a row.

        Each read sends only its own bytes. A pipe or a compressed source is first copied, once, to
        a temporary file.

        Examples:
            >>> with client.open_packed(bytes([7, 1, 0])) as reader:
            ...     [reader.read(shape).to_numpy().item() for shape in ("u8[]", "u16[]")]
            [7, 1]
        """
        return PackedReader(
            run(self._core.open_packed(source, compression=compression, timeout=timeout))
        )

    def decode_compressed(
        self, items: StringsLike, compression: str | None, *, timeout: float | None = None
    ) -> StringTensor:
        """Decompresses each string. The result has the shape and order of `items`.

        Args:
            items: A list of bytes, an object array of any rank, or a StringTensor.
            compression: "ZLIB", "GZIP", "ZSTD", or "AUTO" to go by each string's header. None,
                "" and "NONE" copy.

        Raises:
            DataLossError: A string is cut, corrupt, followed by junk or in another format. The
                message names the first.

        Examples:
            >>> client.decode_compressed([zlib.compress(b"hello")], "ZLIB").tolist()
            [b'hello']
        """
        return run(self._core.decode_compressed(items, compression, timeout=timeout))

    def try_decode_compressed(
        self, items: StringsLike, compression: str | None, *, timeout: float | None = None
    ) -> tuple[StringTensor, dict[int, DataLossError]]:
        """Like `decode_compressed`, but a damaged string becomes an empty one and an error.

        Returns:
            The strings, and the errors by row-major index.
        """
        return run(self._core.try_decode_compressed(items, compression, timeout=timeout))

    def decode_arrays(
        self,
        items: StringsLike,
        shape: str | Shape,
        compression: str | None,
        *,
        byte_order: str = "little",
        timeout: float | None = None,
    ) -> Array:
        """Decompresses each string, reads it as one packed literal of `shape`, and stacks them.

        Raises:
            DataLossError: A string is damaged.
            InvalidArgumentError: A string does not hold exactly the bytes that `shape` takes.

        Examples:
            >>> client.decode_arrays([zlib.compress(bytes([1, 2]))] * 2, "u8[2]", "ZLIB").tolist()
            [[1, 2], [1, 2]]
        """
        return run(
            self._core.decode_arrays(
                items, shape, compression, byte_order=byte_order, timeout=timeout
            )
        )

    def encode_string_list(self, items: StringsLike, *, timeout: float | None = None) -> bytes:
        """Writes TensorFlow's string list: every length as a varint, then every string.

        Examples:
            >>> list(client.encode_string_list([b"a", b"bc"]))
            [1, 2, 97, 98, 99]
        """
        return run(self._core.encode_string_list(items, timeout=timeout))

    def decode_string_list(
        self, source: SourceLike, count: int, *, timeout: float | None = None
    ) -> StringTensor:
        """Reads a string list of `count` strings, a number that the format does not store.

        Raises:
            InvalidArgumentError: A length is cut, or the lengths do not add up to the rest.

        Examples:
            >>> client.decode_string_list(bytes([1, 2]) + b"abc", count=2).tolist()
            [b'a', b'bc']
        """
        return run(self._core.decode_string_list(source, count, timeout=timeout))

    def string_list_encoder(self) -> StringListEncoder:
        """Starts a string list, to be built one string at a time."""
        return StringListEncoder(self._core.string_list_encoder())

    def string_list_decoder(
        self, source: SourceLike, count: int, *, timeout: float | None = None
    ) -> StringListDecoder:
        """Checks a whole string list, and then gives it out one string at a time."""
        return run(self._core.string_list_decoder(source, count, timeout=timeout))

    def parse_tensor(self, source: SourceLike, *, timeout: float | None = None) -> Tensor:
        """Reads a serialized TensorProto into a Literal, or a StringTensor if it holds strings.

        Quantized types become their plain integer types. `to_tensor_proto` does the reverse.

        Examples:
            >>> client.parse_tensor(sw.to_tensor_proto(np.float32([1, 2]))).to_numpy().tolist()
            [1.0, 2.0]
        """
        return run(self._core.parse_tensor(source, timeout=timeout))

    def load(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        names: str = "keys",
        allow_missing: bool = False,
        skip_unreadable: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Tensor]:
        """Reads all the tensors in a dump, checkpoint or other file of tensors, in file order.

        Each is an array Literal or a StringTensor, under a name such as "arguments/0", "result/1"
        or "constants/NAME".

        Args:
            source: A path may also be a checkpoint's prefix, .index or .meta file, a safetensors
                index, or a model's folder. With an address, those need a ServerFile.
            format: Such as "snapshot" or "literal_proto". By default the content decides.
            names: "variables" calls the tensors of a TF2 checkpoint or SavedModel by their own
                names, such as "net/norm/gamma", in place of their keys. A name that comes again
                gets "@1". Other files have only one set of names.
            allow_missing: Elements that a text literal does not list become NaN, with a
                DataWarning.
            skip_unreadable: Tensors that cannot be read, such as pickles, are left out and
                named in a DataWarning.

        Raises:
            InvalidArgumentError: The file is broken, is in no known format, or has a gap that
                was not allowed.
            DataLossError: A shard is missing, a checksum is wrong, a Keras file is damaged, or an
                .npz has lost members.

        Examples:
            >>> client.load("examples/data/literal.txt")
            {'literal': <Literal f32[2,3]{1,0}>}
        """
        return run(
            self._core.load(
                source,
                format=format,
                compression=compression,
                names=names,
                allow_missing=allow_missing,
                skip_unreadable=skip_unreadable,
                timeout=timeout,
            )
        )

    def open(
        self,
        source: SourceLike,
        *,
        format: str | None = None,
        compression: str | None = None,
        names: str = "keys",
        allow_missing: bool = False,
        timeout: float | None = None,
    ) -> TensorFile:
        """Opens what `load` reads, as a mapping that reads each tensor when it is asked for.

        Of a checkpoint, Keras file, safetensors, .npy, .npz or framed snapshot, only the index is
        read now. Other formats, compressed files, bytes and file objects are read whole, and so is
        a SavedModel's graph. Tensors that cannot be read are listed in `left_out`.

        Args:
            source: With an address, a path must be a ServerFile.
            names: As in `load`.
            allow_missing: As in `load`.
            timeout: For this call, and for each later read.

        Examples:
            >>> with client.open("examples/data/literal.txt") as tensors:
            ...     tensors.shapes["literal"].dimensions, tensors["literal"]
            ((2, 3), <Literal f32[2,3]{1,0}>)
        """
        return TensorFile(
            run(
                self._core.open(
                    source,
                    format=format,
                    compression=compression,
                    names=names,
                    allow_missing=allow_missing,
                    timeout=timeout,
                )
            )
        )

    def queue(
        self,
        name: str,
        dtypes: Sequence[DTypeLike],
        shapes: Sequence[Sequence[int | None]] | None = None,
        capacity: int | None = None,
        kind: str = "fifo",
        min_after_dequeue: int = 0,
        seed: int | None = None,
        *,
        durable: bool | None = None,
        timeout: float | None = None,
    ) -> Queue:
        """Creates a queue on the server, or attaches to a matching one of that name.

        Args:
            dtypes: One per component: an XLA name, a NumPy dtype or its long name, or "string".
            shapes: One per component. Without them any shapes go in, but only one element at a
                time comes out. In a padding queue, None or -1 is a free size.
            capacity: The most elements that it holds. None or a negative number is no bound.
            kind: "fifo", "padding_fifo", "priority" (component 0 is an s64 scalar, and the least
                leaves first) or "random_shuffle".
            min_after_dequeue: How many elements an open shuffle queue keeps back.
            seed: Fixes a shuffle queue's order. When attaching, None matches any seed.
            durable: Whether it is stored, and so outlives its server. None attaches to either,
                and stores a new queue unless the client has no address.

        Raises:
            InvalidArgumentError: A queue of this name differs. The message shows both.
            FailedPreconditionError: It is to be stored, but the server has nowhere to write.

        Examples:
            >>> queue = client.queue("work", ["s64", "string"], [[], []], capacity=100)
            >>> queue.enqueue_many([[1, 2], [b"a", b"b"]])
            >>> [component.tolist() for component in queue.dequeue_many(2)]
            [[1, 2], [b'a', b'b']]
        """
        settings = capacity, kind, min_after_dequeue, seed
        opening = self._core.queue(
            name, dtypes, shapes, *settings, durable=durable, timeout=timeout
        )
        return Queue(run(opening))

    def open_queue(self, name: str, *, timeout: float | None = None) -> Queue:
        """Attaches to a queue by its name alone. Raises NotFoundError if there is none."""
        return Queue(run(self._core.open_queue(name, timeout=timeout)))

    def list_queues(self, *, timeout: float | None = None) -> list[QueueInfo]:
        """Lists every queue on the server, in the order of their names."""
        return run(self._core.list_queues(timeout=timeout))

    def delete_queue(self, name: str, *, timeout: float | None = None) -> None:
        """Drops a queue and its elements. Its waiting calls and its handles get NotFoundError."""
        run(self._core.delete_queue(name, timeout=timeout))

    def close(self) -> None:
        """Ends calls in progress, and stops the private server if there is one."""
        run(self._core.close())

    def __enter__(self) -> Self:
        run(self._core.__aenter__())
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
