"""Translates the nodes of features.json that TFDS wrote before 4.5, with "type" and "content"."""

from __future__ import annotations

import json
from typing import Any

from shapewire._shape import FREE

# A later form has the same two keys, but its content is today's, and `proto_cls` says which.
_KEYS_BY_PROTO = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "TensorFeature": "tensor",
    "ImageFeature": "image",
    "VideoFeature": "video",
    "AudioFeature": "audio",
    "ClassLabel": "classLabel",
    "TextFeature": "text",
    "BoundingBoxFeature": "boundingBox",
    "TranslationFeature": "translation",
}


def in_todays_form(node: Any) -> Any:
    """Translates one node, but not those inside it. One of an unknown class gets no content."""
    if "type" not in node:
        return node
    python_class, content = str(node["type"]), node["content"]
    if proto := node.get("proto_cls"):
        key = _KEYS_BY_PROTO.get(proto.rpartition(".")[2], "unknown")
        known = {key: json.loads(content) if isinstance(content, str) else content}
    else:
        known = _translated(python_class.rpartition(".")[2], content)
    return {"pythonClassName": python_class, **known}


def _translated(class_name: str, content: Any) -> dict[str, Any]:
    match class_name:
        case "FeaturesDict":
            return {"featuresDict": {"features": content}}
        case "Sequence" | "Dataset":
            return {"sequence": {"feature": content["feature"], "length": _size(content["length"])}}
        case "Tensor":
            return {"tensor": _shaped(content)}
        case "Image" | "LabeledImage" | "Video":
            labels: dict[str, Any] = {"label": {}} if class_name == "LabeledImage" else {}
            key = "video" if class_name == "Video" else "image"
            return {key: _shaped({"dtype": "uint8", **content, **labels})}
        case "Audio":
            return {"audio": _shaped(content) | {"lazyDecode": content.get("lazy_decode")}}
        case "BBoxFeature":
            return {"boundingBox": _shaped({"shape": [4], "dtype": "float32"})}
        case "ClassLabel":
            return {"classLabel": {"numClasses": content.get("num_classes")}}
        case "Text" if "use_encoder" not in content:
            return {"text": {}}
        case "Translation" | "TranslationVariableLanguages" if "use_encoder" not in content:
            varies = class_name != "Translation"
            return {"translation": {**content, "variableLanguagesPerExample": varies}}
    return {}


def _shaped(content: Any) -> dict[str, Any]:
    return {**content, "shape": {"dimensions": list(map(_size, content["shape"]))}}


def _size(size: Any) -> Any:
    return FREE if size is None else size
