"""What `inspect` says of files of records."""

from __future__ import annotations

import dataclasses
import glob
from typing import Any

from shapewire import Feature, RecordsInfo
from shapewire._wire.file_lists import TFDS_INFO, inside
from shapewire.cli.table import print_table


def holds_tfds(path: str) -> bool:
    """Says whether a local folder is a TFDS data set, a config, a version, or holds some."""
    return any(glob.glob(inside(path, "*/" * depth + TFDS_INFO)) for depth in range(4))


def describe_records(info: RecordsInfo) -> dict[str, Any]:
    return {
        "format": info.format,
        "compression": info.compression,
        "records": info.count,
        "splits": dict(info.splits),
        "holds_examples": info.holds_examples,
        "features": [
            {
                "name": key.name,
                "kinds": list(key.kinds),
                "records": key.records,
                "min_length": key.min_length,
                "max_length": key.max_length,
                "feature": key.feature and _arguments(key.feature),
                "declared_as": key.declared_as,
            }
            for key in info.keys
        ],
    }


def print_records(report: dict[str, Any]) -> None:
    print(f"format: {report['format']}\ncompression: {report['compression'] or 'none'}")
    print(f"records: {report['records']}")
    if report["splits"]:
        print()
        print_table(["split", "records"], map(list, report["splits"].items()))
    if not report["holds_examples"]:
        print("The records are not all tf.train.Example; read_records gives them as bytes.")
    if not report["features"]:
        return
    print()
    print_table(
        ["feature", "type", "records", "length", "likely encoding"], map(_row, report["features"])
    )
    print("\nfeatures = {")
    for feature in report["features"]:
        if arguments := dict(feature["feature"] or {}):
            spelled = [repr(arguments.pop("shape")), *(f"{k}={v!r}" for k, v in arguments.items())]
            note = f"  # {feature['declared_as']}" if feature["declared_as"] else ""
            if arguments.get("encoding") == "raw" and feature["feature"]["shape"].startswith("u8"):
                note = note or "  # Raw bytes do not say their type."
            # A dict has room for one of two features of the same name.
            start = "    # " if arguments.get("sequence") else "    "
            print(f"{start}{feature['name']!r}: sw.Feature({', '.join(spelled)}),{note}")
        else:
            print(f"    # {feature['name']!r} is not of one kind, or needs its own Python class.")
    print("}")


def _arguments(feature: Feature) -> dict[str, Any]:
    """Those that make it, and that JSON can hold."""
    arguments = {
        field.name: value
        for field in dataclasses.fields(feature)
        if (value := getattr(feature, field.name)) != field.default
    }
    return arguments | {"default": ""} if feature.default == b"" else arguments


def _row(feature: dict[str, Any]) -> list[object]:
    least, most, arguments = feature["min_length"], feature["max_length"], feature["feature"] or {}
    encoding = ", ".join(arguments[key] for key in ("compression", "encoding") if key in arguments)
    length = least if least == most else f"{least} to {most}"
    return [
        feature["name"],
        " or ".join(feature["kinds"]),
        feature["records"],
        length,
        encoding or "-",
    ]
