"""Settles how a split stores its features: as they were given, or as its folder already does."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from shapewire._errors import FailedPreconditionError, InvalidArgumentError, quote, quote_all
from shapewire._features.feature import feature_of
from shapewire._wire.features import specs_of
from shapewire._wire.images import image_of
from shapewire.v1 import records_pb2
from shapewire_server.records.resolving.tfds_features import read_features
from shapewire_server.records.resolving.tfds_folder import FEATURES
from shapewire_server.records.writing.declaring import Wanted, declare
from shapewire_server.records.writing.fields import Field
from shapewire_server.records.writing.folder import Declared


class Layout(NamedTuple):
    """The features of a split.

    Attributes:
        declared: The features as a reader will find them. Records are encoded by these.
        files: The contents of features.json and the label files, by name. Empty if the folder
            has them already.
    """

    wanted: Mapping[str, Wanted]
    declared: Declared
    files: dict[str, bytes]

    @classmethod
    def of(cls, wanted: Mapping[str, Wanted]) -> Layout:
        root = declare(wanted)
        schema, files = read_features(root), {FEATURES: json.dumps(root, indent=2).encode()}
        for name, cause in schema.left_out.items():
            raise InvalidArgumentError(f"feature {quote(name)} cannot be stored as {cause}")
        labels = {name: own.label_names for name, own in wanted.items() if own.label_names}
        for name, names in labels.items():
            if (file := schema.label_files[name]) in files:
                raise InvalidArgumentError(f"two features would keep their labels in {quote(file)}")
            files[file] = "".join(f"{label}\n" for label in names).encode()
        return cls(wanted, Declared(schema, labels), files)

    def in_folder(self, present: Declared | None, is_shared: bool) -> Layout:
        """Adopts the folder's features if they match, and else keeps these, to replace them.

        Args:
            is_shared: Whether another split needs the folder's features, so that they must match.
        """
        if not present:
            return self
        if not (difference := self._difference(present)):
            return Layout(self.wanted, present, {})
        if is_shared:
            raise FailedPreconditionError(
                f"all splits of a folder have the same features, but {difference}; "
                "use those of client.dataset(folder), or write a new folder"
            )
        return self

    def fields(self) -> list[Field]:
        schema, labels = self.declared
        return [
            Field(
                self.wanted[spec.name],
                spec,
                image_of(schema.images[spec.name]) if spec.name in schema.images else None,
                len(labels.get(spec.name, ())),
            )
            for spec in specs_of(schema.features)
        ]

    def _difference(self, present: Declared) -> str | None:
        theirs = {message.name: message for message in present.schema.features}
        if odd := (theirs.keys() ^ self.wanted.keys()) | present.schema.left_out.keys():
            return f"only one side has {quote_all(sorted(odd))}"
        for own in self.declared.schema.features:
            name, wanted = own.name, self.wanted[own.name]
            if wanted.image and self.declared.schema.images[name] != present.schema.images.get(
                name
            ):
                return f"it declares {quote(name)} as another kind of image, or as none"
            if wanted.feature and feature_of(theirs[name]) not in (wanted.feature, feature_of(own)):
                return f"its {quote(name)} is {_shown(theirs[name])}, and not {_shown(own)}"
            if wanted.label_names and wanted.label_names != present.label_names.get(name):
                return f"its {quote(name)} has other label names"
        return None


def _shown(message: records_pb2.Feature) -> str:
    feature = feature_of(message)
    notes = feature.encoding, feature.compression, feature.default is not None and "optional"
    return " ".join([str(feature.shape), *(f"({note})" for note in notes if note)])
