"""`convert` for records: to Parquet, or to another TFRecord file."""

from __future__ import annotations

import argparse
import re
import sys
from contextlib import ExitStack

from shapewire._base.extras import import_extra
from shapewire._export.record_writers import WINDOW_BITS, write_parquet, write_tfrecord
from shapewire._export.whole_file import whole_file
from shapewire._wire.flags import UsageError
from shapewire.cli.connection import compression_by_ending, connected, rereadable, source_named
from shapewire.cli.output import check_output
from shapewire.cli.progress import Progress
from shapewire.cli.record_input import RecordInput, add_feature_argument

FORMATS = {
    "parquet": re.compile(r"\.(parquet|pq)$", re.IGNORECASE),
    "tfrecord": re.compile(
        r"\.tfrec(ords?)?(-\d+-of-\d+)?(\.(gz|gzip|zlib|zz|zst|zstd))?$", re.IGNORECASE
    ),
}
# The flags that only some formats take.
_FLAGS = {
    "parquet": {"feature", "split", "skip_damaged", "widen"},
    "tfrecord": {"compression", "split", "skip_damaged"},
    None: {
        *("tensor", "exclude", "transpose", "rename"),
        *("format", "widen", "allow_missing", "skip_unreadable"),
    },
}


def add_record_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("records (to .parquet or .tfrecord)")
    add_feature_argument(group)
    group.add_argument("--split", help="of a TFDS folder, such as train or 'test[:10%%]'")
    group.add_argument(
        "--skip-damaged", action="store_true", help="keep the sound records, and say what is not"
    )
    group.add_argument(
        "--compression",
        type=str.upper,
        choices=["NONE", *WINDOW_BITS],
        help="of a .tfrecord, whatever OUT's ending",
    )


def record_format(options: argparse.Namespace) -> str | None:
    """None for a format of tensors. It refuses the flags of other formats."""
    by_ending = (name for name, ending in FORMATS.items() if ending.search(options.output))
    name = options.to or next(by_ending, None)
    found = name if name in FORMATS else None
    for flag in sorted(set().union(*_FLAGS.values()) - _FLAGS[found]):
        if getattr(options, flag):
            raise UsageError(f"--{flag.replace('_', '-')} is not for {found or 'tensors'}")
    if found and options.names != "keys":
        raise UsageError(f"--names is not for {found}")
    if options.more and not found:
        raise UsageError("several files make only a .parquet or a .tfrecord; OUT comes last")
    return found


def convert_records(options: argparse.Namespace, file_format: str) -> None:
    is_parquet, progress = file_format == "parquet", Progress(sys.stderr)
    names = [options.file, *options.more]
    check_output(options.output, names, options, of_records=True)
    if is_parquet:
        import_extra("pyarrow", "arrow")  # Now, and not after a pass over the records.
    with ExitStack() as stack:
        client = stack.enter_context(connected(options, progress=progress))
        sources = [source_named(name, options) for name in names]
        if is_parquet:
            sources = [stack.enter_context(rereadable(source)) for source in sources]
        records = RecordInput(client, sources, options, progress)
        with whole_file(options.output, overwrite=options.overwrite) as file:
            if is_parquet:
                write_parquet(file, records.tables())
            else:
                write_tfrecord(file, records.records(), _compression(options))
    if options.skip_damaged:
        print(f"records kept: {records.count}; places skipped: {records.skips}", file=sys.stderr)


def _compression(options: argparse.Namespace) -> str | None:
    compression = options.compression or compression_by_ending(options.output)
    if compression == "ZSTD":
        raise UsageError("TensorFlow reads no ZSTD records; write .gz or .zlib")
    return compression if compression in WINDOW_BITS else None
