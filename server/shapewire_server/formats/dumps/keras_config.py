"""The layers' names in an archive's config.json. Before Keras 3.6, the weights lack them.

Keras stores a model's layers under their classes' names, counted in the configuration's order:
"layers/dense", "layers/dense_1". The configuration is only read as data.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from shapewire._base.limits import MAX_TENSOR_NAME_BYTES

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


def layer_names(model: dict[str, Any], paths: Iterable[str]) -> dict[str, str]:
    """Maps layers' paths to their names, for each model whose layers are just those in the file."""
    members = defaultdict(set)
    for path in paths:
        outer, _, key = path.rpartition("/")
        members[outer].add(key)
    names, waiting = {}, [("layers", model)]
    while waiting:
        group, model = waiting.pop()
        layers = dict(_layers_by_key(model))
        # A Sequential model's input is in its configuration, but is not one of its layers.
        if layers.keys() - {"input_layer"} != members[group] - {"input_layer"}:
            continue
        for key, layer in layers.items():
            names[f"{group}/{key}"] = layer["config"]["name"]
            waiting.append((f"{group}/{key}/layers", layer))
    return names


def _layers_by_key(model: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    match model:
        case {"class_name": "Functional" | "Sequential", "config": {"layers": list(listed)}}:
            pass
        case _:  # Any other class may have its layers in any order.
            return
    counts: Counter[str] = Counter()
    for layer in listed:
        match layer:
            case {"module": str(module)} if module.startswith("keras.src.ops"):
                pass  # An operation, as in x + y, is not a layer.
            case {"class_name": str(kind), "config": {"name": str(name)}} if _is_name(name):
                key = _WORD_START.sub("_", re.sub(r"\W", "", kind)).lower()
                yield f"{key}_{counts[key]}" if counts[key] else key, layer
                counts[key] += 1


def _is_name(name: str) -> bool:
    return name.isprintable() and 0 < len(name) <= MAX_TENSOR_NAME_BYTES
