"""The weights that a SavedModel keeps in its graph, as a Normalization layer does its mean.

They are its float constants of more than one element. The others are mostly sizes, axes and names.
"""

from __future__ import annotations

import math

from shapewire._base.limits import MAX_RANK
from shapewire._errors import InvalidArgumentError
from shapewire._shape.element_types import ELEMENT_TYPES
from shapewire.v1.tensorflow_models_pb2 import SavedModel
from shapewire_server.formats.dumps import graph_def
from shapewire_server.formats.dumps.entries import LeftOut, Note, Reading, UniqueNames
from shapewire_server.formats.dumps.pieces import own_name
from shapewire_server.formats.spans import ItemError, Spans
from shapewire_server.formats.tensor_proto import TensorProtos
from shapewire_server.formats.text_proto import to_wire_format
from shapewire_server.formats.unsupported import SNIFFED_BYTES, describe_unsupported
from shapewire_server.runtime.allowance import Allowance

_FLOAT_DTYPES = {
    element.tensorflow
    for element in ELEMENT_TYPES.values()
    if element.tensorflow and (element.is_float or element.is_complex)
}
_SCOPE = Note("of a SavedModel's graph, only the float constants of more than one element are read")
_NO_CHECKPOINT = "it is a variable, and the SavedModel lacks variables/variables.index"
_BINARY_START = b"\x08"


def read(data: memoryview, path: str, has_checkpoint: bool, allowance: Allowance) -> Reading:
    """Reads the file at `path`. With no checkpoint beside it, any variables are left out."""
    try:
        is_text = path.endswith(".pbtxt")
        wire = (yield from to_wire_format(data, SavedModel, allowance)) if is_text else data
        yield from _read_graphs(wire, has_checkpoint, allowance)
    except InvalidArgumentError as error:
        start = bytes(data[:SNIFFED_BYTES])
        other_kind = None if start.startswith(_BINARY_START) else describe_unsupported(start)
        way_on = ". For the variables alone, name the folder 'variables'" if has_checkpoint else ""
        raise InvalidArgumentError(
            f"{own_name(path)}: {other_kind or error.message}{way_on}"
        ) from None
    yield _SCOPE


def _read_graphs(model: memoryview, has_checkpoint: bool, allowance: Allowance) -> Reading:
    names, has_graph = UniqueNames(), False
    for meta_graph in graph_def.repeated(model, SavedModel.META_GRAPHS_FIELD_NUMBER):
        yield None
        for graph in graph_def.repeated(meta_graph, SavedModel.MetaGraph.GRAPH_DEF_FIELD_NUMBER):
            has_graph = True
            for node in graph_def.nodes_with_values(graph, allowance):
                yield None
                if node and node.value is None and not has_checkpoint:
                    yield LeftOut(names.add(node.name), _NO_CHECKPOINT)
                elif node and node.value is not None and _may_be_weights(node.value):
                    name = names.add(f"constants/{node.name}")
                    yield graph_def.read_constant(name, node.value, allowance)
    if not has_graph:
        raise InvalidArgumentError("it holds no graph")


def _may_be_weights(tensor: memoryview) -> bool:
    """Whether to read a constant. A broken one is read too, so that the error is reported."""
    if tensor and graph_def.dtype_of(tensor) not in _FLOAT_DTYPES:
        return False
    try:
        return math.prod(TensorProtos(Spans.single(tensor), MAX_RANK).dimensions(0)) not in (0, 1)
    except ItemError:
        return True
