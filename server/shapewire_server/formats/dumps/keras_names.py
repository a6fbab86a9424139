"""Names the weights in a Keras HDF5 file, by what the file states and nothing else.

Keras 3 keeps a layer's weights by position in a group "vars", which has the layer's name. The
older .h5 format has a group for each layer, which lists its weights by name.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping

from shapewire._errors import InvalidArgumentError, quote
from shapewire_server.formats.dumps.entries import Note
from shapewire_server.formats.dumps.hdf5 import Hdf5Object, damage

_VARS = "vars"
_OLDER_ROOTS = ("model_weights", "")  # Of a whole model, and of weights alone.
_NOT_LAYERS = ("top_level_model_weights", "optimizer_weights")
_NO_NAMES = Note(
    "the file does not state every layer's name, as those before Keras 3.6 do not; such a layer "
    "goes by its path in the file, where dense_1 is the second Dense, whatever it was called"
)

_Objects = Mapping[str, Hdf5Object]  # By their paths.
Named = tuple[str, Hdf5Object]


def is_older_format(objects: _Objects) -> bool:
    roots = (objects[path] for path in _OLDER_ROOTS if path in objects)
    return any(root.attributes.keys() & {"layer_names", "layer_names0"} for root in roots)


def named_weights(objects: _Objects) -> Iterator[Named | Note]:
    """Yields every object that is not a group, with its name. Two may get the same name."""
    if is_older_format(objects):
        return _older_weights(objects)
    if not any(path.rpartition("/")[2] == _VARS for path in objects):
        raise InvalidArgumentError("the file is an HDF5 file, but not Keras's; read it with h5py")
    return _weights_by_position(objects)


def lacks_names(objects: _Objects) -> bool:
    holders = (found for path, found in objects.items() if path.endswith(f"/{_VARS}"))
    return any("name" not in holder.attributes for holder in holders)


def add_names(objects: dict[str, Hdf5Object], names: Mapping[str, str]) -> None:
    """Gives the layers at these paths their names, unless they have them."""
    for path, name in names.items():
        if (holder := objects.get(f"{path}/{_VARS}")) and "name" not in holder.attributes:
            objects[holder.path] = holder._replace(attributes={"name": [name]})


def _weights_by_position(objects: _Objects) -> Iterator[Named | Note]:
    has_unnamed = False
    for path in sorted(objects, key=_natural_order):
        if objects[path].is_group:
            continue
        owner, is_weight, position = f"/{path}".rpartition(f"/{_VARS}/")
        if is_weight and (layer := _layer_path(objects, owner)):
            has_unnamed |= "layers" in layer.split("/")
            yield f"{layer}/{position}", objects[path]
        else:
            yield path, objects[path]
    if has_unnamed:
        yield _NO_NAMES


def _layer_path(objects: _Objects, path: str) -> str:
    """Joins the names of a layer and of those around it. One with no name goes by its keys."""
    parts: list[str] = []
    keys: list[str] = []  # Since the last layer. A list of layers is a group too.
    for outer in _paths_down_to(path):
        keys.append(outer.rpartition("/")[2])
        if holder := objects.get(f"{outer}/{_VARS}" if outer else _VARS):
            parts += holder.attributes.get("name") or keys
            keys = []
    return "/".join(parts + keys)


def _paths_down_to(path: str) -> Iterator[str]:
    """Gives "a", "a/b" and "a/b/c" for "a/b/c". For the root, it gives the root."""
    keys = [key for key in path.split("/") if key] or [""]
    return itertools.accumulate(keys, lambda outer, key: f"{outer}/{key}")


def _natural_order(path: str) -> list[tuple[int, str]]:
    """Puts 2 before 10."""
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"([0-9]+)", path)]


def _older_weights(objects: _Objects) -> Iterator[Named]:
    listed = set()
    for root in _OLDER_ROOTS:
        layers = _listed(objects[root], "layer_names") if root in objects else []
        for layer in dict.fromkeys([*layers, *_NOT_LAYERS]):
            group = f"{root}/{layer}" if root else layer
            if layer in _NOT_LAYERS and group not in objects:
                continue
            for weight in _listed(_find(objects, group), "weight_names"):
                found = _find(objects, f"{group}/{weight}")
                if not (found.is_group or found.path in listed):
                    listed.add(found.path)
                    yield _older_name(layer, weight), found
    yield from ((o.path, o) for o in objects.values() if not (o.is_group or o.path in listed))


def _listed(group: Hdf5Object, attribute: str) -> list[str]:
    """Reads a list of names. Keras splits a long one over numbered attributes."""
    numbered = (group.attributes.get(f"{attribute}{number}") for number in itertools.count())
    parts = itertools.takewhile(bool, numbered)
    return group.attributes.get(attribute) or [name for part in parts for name in part or ()]


def _find(objects: _Objects, path: str) -> Hdf5Object:
    """Finds a listed object, or else the link that stands in the way of it."""
    for outer in _paths_down_to(path):
        if outer not in objects:
            raise damage(f"at {quote(f'/{path}', 200)}", "it is listed, but missing")
        if objects[outer].obstacle:
            break
    return objects[outer]


def _older_name(layer: str, weight: str) -> str:
    """Starts a weight's name at its layer's, which it may lack or have after the model's."""
    weight = weight.removesuffix(":0")
    if layer in _NOT_LAYERS:
        return weight
    _, has_layer, rest = f"/{weight}".partition(f"/{layer}/")
    return f"{layer}/{rest if has_layer else weight}"
