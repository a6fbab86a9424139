"""Read a text literal or, given its shape, a packed one."""

from __future__ import annotations

import argparse

import numpy as np

from shapewire._export.outgoing import of_values
from shapewire._export.writers import fitted, widened, write, writer_for
from shapewire._literal import Literal, view_of
from shapewire._shape import element_of
from shapewire._wire.flags import UsageError
from shapewire.cli.connection import (
    add_server_arguments,
    compression_by_ending,
    connected,
    source_named,
)
from shapewire.cli.file_errors import advising, naming
from shapewire.cli.output import add_overwrite_argument, check_output
from shapewire.cli.tensor_input import add_allow_missing_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the literal, or - for standard input")
    parser.add_argument("--shape", help="read packed elements of this shape, such as f32[2,3]")
    parser.add_argument("--layout", help="replaces the shape's layout, such as 0,1")
    parser.add_argument(
        "--offset", metavar="N", type=int, help="bytes to skip; then bytes may also be left over"
    )
    parser.add_argument("--byte-order", metavar="ORDER", help="little (the default) or big")
    parser.add_argument("--compression", help="ZLIB, GZIP, ZSTD, AUTO or NONE (by FILE's ending)")
    add_allow_missing_argument(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help="write .npy, .safetensors, ...")
    parser.add_argument("--widen", action="store_true", help="store bf16, f8, s4, ... as f32 or s8")
    add_overwrite_argument(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    packed_only = options.layout, options.offset, options.byte_order
    if options.shape is None and packed_only != (None, None, None):
        raise UsageError("--layout, --offset and --byte-order need --shape")
    if options.shape is not None and options.allow_missing:
        raise UsageError("--allow-missing is for text literals, which take no --shape")
    writer = writer_for(options.output) if options.output else None
    if writer:
        check_output(options.output, [options.file], options)
    source = source_named(options.file, options)
    compression = options.compression or compression_by_ending(options.file)
    with (
        connected(options) as client,
        advising(client, options.file, on_records=True, on_tensors=True),
        naming(options.file),
    ):
        if options.shape is None:
            literal = client.read_text_literal(
                source, options.allow_missing, compression=compression
            )
        else:
            literal = client.read_literal(
                source,
                options.shape,
                options.layout,
                options.offset,
                options.byte_order or "little",
                compression=compression,
            )
    if writer:
        tensors = fitted(writer, of_values({"literal": literal}, ["literal"]), widen=options.widen)
        write(options.output, writer, tensors, overwrite=options.overwrite)
    print(literal.shape if writer else f"{literal.shape}\n{_preview(literal)}")


def _preview(literal: Literal) -> str:
    view, element = view_of(literal), element_of(literal.shape)
    if view.size == 0 or view.ndim > 5:  # NumPy would still print a line for each row.
        view = np.asarray(view.flat[:100])
    edge_items = 3 if view.ndim <= 2 else 2 if view.ndim == 3 else 1
    return np.array2string(widened(view, element), threshold=100, edgeitems=edge_items)
