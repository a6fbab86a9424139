"""One or more TFDS folders as one data set, which has the features that they agree on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from shapewire._errors import quote
from shapewire._features import Feature, Image
from shapewire._features.feature import feature_of
from shapewire._wire.images import image_of
from shapewire_server.records.resolving.tfds_features import Schema
from shapewire_server.records.resolving.tfds_folder import FEATURES, TfdsFolder


@dataclass(frozen=True)
class TfdsFolders:
    folders: list[TfdsFolder]

    def declares_features(self) -> bool:
        """Returns False if none has a features.json, as the oldest folders do not."""
        return any(folder.store.matching_inside(folder.path, FEATURES) for folder in self.folders)

    def schema(self) -> Schema:
        """Returns the first folder's features. Those that another differs on are left out."""
        first, *others = self.folders
        schema = first.schema()
        own = _meanings(first, schema) if others else {}
        for folder in others:
            other = folder.schema()
            theirs = _meanings(folder, other)
            for name in own.keys() | theirs.keys():
                if own.get(name) != theirs.get(name):
                    ours_shown, theirs_shown = _contrast(own.get(name), theirs.get(name))
                    schema.left_out.setdefault(
                        name,
                        f"{ours_shown} in {quote(first.path, 200)}, "
                        f"but {theirs_shown} in {quote(folder.path, 200)}",
                    )
            schema.left_out |= other.left_out
        schema.features = [own for own in schema.features if own.name not in schema.left_out]
        for name in schema.left_out:
            schema.label_files.pop(name, None)
            schema.images.pop(name, None)
        return schema

    def label_names(self, schema: Schema) -> Iterator[tuple[str, list[str]]]:
        return self.folders[0].label_names(schema)


_Meaning = tuple[Feature, Image | None, list[str] | None]


def _meanings(folder: TfdsFolder, schema: Schema) -> dict[str, _Meaning]:
    """Returns what each feature's values mean: how they are read, decoded and named."""
    images = {name: image_of(image) for name, image in schema.images.items()}
    labels = dict(folder.label_names(schema))
    return {
        own.name: (feature_of(own), images.get(own.name), labels.get(own.name))
        for own in schema.features
    }


def _contrast(first: _Meaning | None, second: _Meaning | None) -> tuple[str, str]:
    shapes = [str(meaning[0].shape) if meaning else "absent" for meaning in (first, second)]
    if not (first and second) or shapes[0] != shapes[1]:
        return shapes[0], shapes[1]
    if first[2] != second[2]:
        return "a label with some class names", "with others"
    if first[1] != second[1]:
        return "an image of one size and type", "not"
    return "stored in one way", "in another"
