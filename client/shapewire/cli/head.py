"""Print the first records of TFRecord or ArrayRecord files, or of a TFDS folder."""

from __future__ import annotations

import argparse
import itertools
from contextlib import closing
from typing import Any

from shapewire import Client, Dataset
from shapewire._base.extras import import_extra
from shapewire._blocking.for_commands import inspect_in_hand
from shapewire._errors import InvalidArgumentError, located
from shapewire._features.arrow import RAW_COLUMN
from shapewire._features.ragged import records_of
from shapewire._shape import whole_number
from shapewire._sources import SourceLike
from shapewire.cli.connection import add_server_arguments, connected, source_named
from shapewire.cli.file_errors import advising
from shapewire.cli.output import add_overwrite_argument, check_output
from shapewire.cli.record_input import add_feature_argument, chosen_features, splits_of
from shapewire.cli.record_text import json_line, print_record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="DATA", nargs="+", help="files, globs or folders; - is standard input"
    )
    parser.add_argument("-n", type=int, default=3, dest="count", help="how many (default: 3)")
    parser.add_argument("--split", help="of a TFDS folder (default: train, or else the first)")
    add_feature_argument(parser)
    parser.add_argument("--json", action="store_true", help="every value, a line for each record")
    parser.add_argument("--plot", metavar="FILE", help="draw their images: .png, .svg or .pdf")
    add_overwrite_argument(parser)
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> None:
    count = whole_number("-n", options.count, 1)
    sources = [source_named(name, options) for name in options.files]
    if options.plot:
        check_output(options.plot, options.files, options, of_records=True)
        import_extra("matplotlib", "plot")
    with connected(options) as client:
        splits = splits_of(client, sources)
        split = options.split or ("train" if "train" in splits else next(iter(splits), None))
        with (
            advising(client, options.files[0], on_tensors=True),
            closing(client.read_records(sources, count, split=split)) as batches,
        ):
            stored = list(itertools.islice(itertools.chain.from_iterable(batches), count))
        records, folder = _parsed(client, stored, options, sources if splits else [], split)
        if options.plot:
            from shapewire.cli.contact_sheet import draw_images

            declared = {} if folder is None else folder.images
            draw_images(client, records, declared, options.plot, overwrite=options.overwrite)
    for number, record in enumerate(records):
        if options.json:
            print(json_line(record))
        else:
            print_record(number, record, {} if folder is None else folder.label_names)


def _parsed(
    client: Client,
    stored: list[bytes],
    options: argparse.Namespace,
    folders: list[SourceLike],
    split: str | None,
) -> tuple[list[dict[str, Any]], Dataset | None]:
    """Returns the records by feature, and the TFDS folder that declares those, if one does."""
    chosen, folder = chosen_features(options), None
    untyped, found = [name for name, feature in chosen.items() if not feature], {}
    if folders and (untyped or not chosen):
        folder = client.dataset(folders, untyped or None, split)
        found = folder.features or {}
    elif stored and (untyped or not chosen):
        info = inspect_in_hand(client, stored)
        found = info.pick(untyped) if untyped else info.features
    if not stored or not (chosen or found):
        return [{RAW_COLUMN: record} for record in stored], folder
    features = {name: chosen.get(name) or found[name] for name in chosen or found}
    try:
        batch = client.parse_examples(stored, features)
    except InvalidArgumentError as error:
        raise located(error, "among the first records") from None
    return records_of(batch, len(stored)), folder
