"""Batches of separately compressed strings.

libdeflate takes ZLIB and GZIP elements by the batch. Whatever it cannot prove whole, or has no
room for, goes to the stream decoder, which also puts each fault into words.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from shapewire._base.buffers import ByteArray, Bytes, allocate, view_bytes
from shapewire._base.limits import CHUNK_BYTES, KIB
from shapewire._base.tasks import Task
from shapewire._errors import DataLossError, Error, InvalidArgumentError
from shapewire._strings import Offsets
from shapewire.v1 import stream_pb2
from shapewire_server.formats.compressed_stream import Inflater
from shapewire_server.formats.spans import ItemError, Spans, first_true
from shapewire_server.native.libraries import LIBDEFLATE
from shapewire_server.runtime.allowance import Allowance

_RUN_BYTES = 3 * CHUNK_BYTES
_FEW_BYTES = 64 * KIB
_ERRORS_PER_RUN = 1000  # They travel in one header.
_OUTPUT = "the decompressed data"


@dataclass(frozen=True)
class DecodedElements:
    """The output of a batch's first elements."""

    offsets: Offsets
    pieces: list[Bytes]
    errors: dict[int, Error]
    held_bytes: int  # To be released from the allowance once the pieces are dropped.

    @property
    def count(self) -> int:
        return len(self.offsets) - 1

    @property
    def size(self) -> int:
        return int(self.offsets[-1])


@dataclass(frozen=True)
class ElementDecoder:
    """Decompresses the elements of a batch.

    Attributes:
        keep_going: A damaged element becomes an empty one and an entry in `DecodedElements.errors`.
        exact_size: What every element must decompress to.
    """

    compression: stream_pb2.Compression
    allowance: Allowance
    keep_going: bool = False
    exact_size: int | None = None

    def decode_run(self, elements: Spans) -> Task[DecodedElements]:
        """Decodes at least one element, and more while the output stays small. Raises ItemError."""
        if self.compression:
            run = yield from self._inflate_run(elements)
        else:
            strings = elements.gather()
            run = DecodedElements(strings.offsets, [strings.data.data], {}, 0)
        self._check_sizes(run.offsets)
        self.allowance.produce(run.size, _OUTPUT)
        return run

    def decode_few(self, elements: Spans) -> DecodedElements | None:
        """Decodes every element if all are plainly good and give little. Otherwise returns None.

        It gives up after a few KiB of output, so its time is bounded whatever the input holds.
        """
        if not self.compression:
            return None
        out, offsets = allocate(_FEW_BYTES), np.zeros(len(elements) + 1, np.int64)
        count, _ = self._inflate_plainly_good(elements, 0, out, offsets)
        if count < len(elements):
            return None
        if self.exact_size is not None and (np.diff(offsets) != self.exact_size).any():
            return None
        size = int(offsets[-1])
        self.allowance.produce(size, _OUTPUT)
        return DecodedElements(offsets, [out.data[:size]], {}, 0)

    def decode_all(self, elements: Spans) -> Task[Spans]:
        """Decodes every element into one buffer, which stays charged to the allowance."""
        offsets, pieces, done = np.zeros(len(elements) + 1, np.int64), [], 0
        while done < len(elements):
            try:
                run = yield from self.decode_run(elements[done:])
            except ItemError as failure:
                raise ItemError(done + failure.index, failure.error) from None
            self.allowance.hold(run.size - run.held_bytes)
            offsets[done : done + run.count + 1] = run.offsets + offsets[done]
            pieces += run.pieces
            done += run.count
            yield None
        if len(pieces) == 1:
            return Spans.of(view_bytes(pieces[0]), offsets)
        self.allowance.hold(int(offsets[-1]))
        return Spans.of(view_bytes(b"".join(pieces)), offsets)

    def _inflate_run(self, elements: Spans) -> Task[DecodedElements]:
        out, offsets = allocate(_RUN_BYTES), np.zeros(len(elements) + 1, np.int64)
        errors: dict[int, Error] = {}
        done = 0
        while done < len(elements) and len(errors) < _ERRORS_PER_RUN:
            count, is_full = self._inflate_plainly_good(elements, done, out, offsets)
            done += count
            used = int(offsets[done])
            if done == len(elements) or (is_full and used):
                break
            try:
                pieces = yield from self._inflate_carefully(elements.item(done))
            except (DataLossError, InvalidArgumentError) as error:
                if not self.keep_going:
                    self._check_sizes(offsets[: done + 1])
                    raise ItemError(done, error) from None
                errors[done], pieces = error.with_traceback(None), []
            size = sum(map(len, pieces))
            done += 1
            offsets[done] = used + size
            if used + size > len(out):
                return DecodedElements(
                    offsets[: done + 1], [out[:used].data, *pieces], errors, size
                )
            out[used : used + size] = view_bytes(b"".join(pieces))
            self.allowance.release(size)
        return DecodedElements(offsets[: done + 1], [out[: offsets[done]].data], errors, 0)

    def _inflate_plainly_good(
        self, elements: Spans, first: int, out: ByteArray, offsets: Offsets
    ) -> tuple[int, bool]:
        if self.compression == stream_pb2.COMPRESSION_ZSTD:
            return 0, False
        return LIBDEFLATE.inflate(
            elements.data,
            elements.starts[first:],
            elements.ends[first:],
            self.compression != stream_pb2.COMPRESSION_GZIP,
            self.compression != stream_pb2.COMPRESSION_ZLIB,
            out,
            offsets[first:],
        )

    def _inflate_carefully(self, element: Bytes) -> Task[list[Bytes]]:
        inflater = Inflater(self.compression, self.allowance)
        pieces: list[Bytes] = []
        size = 0
        try:
            for piece in itertools.chain(inflater.feed(element), inflater.finish()):
                if self.exact_size is not None and size + len(piece) > self.exact_size:
                    raise self._wrong_size(f"at least {size + len(piece)}")
                self.allowance.check(size + len(piece), _OUTPUT)
                self.allowance.hold(len(piece))
                size += len(piece)
                pieces.append(piece)
                yield None
        except Error:
            inflater.close()
            self.allowance.release(size)
            raise
        return pieces

    def _check_sizes(self, offsets: Offsets) -> None:
        if self.exact_size is not None:
            sizes = np.diff(offsets)
            if (index := first_true(sizes != self.exact_size)) is not None:
                raise ItemError(index, self._wrong_size(str(sizes[index])))

    def _wrong_size(self, size: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"the shape takes {self.exact_size} bytes, but got {size}")
