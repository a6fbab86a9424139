"""The constants of a TensorFlow GraphDef. In a frozen graph, the weights are among them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from google.protobuf.message import Message

from shapewire._base.limits import MAX_TENSOR_NAME_BYTES
from shapewire._base.protobuf import DELIMITED, VARINT, fields, read_varint
from shapewire._errors import InvalidArgumentError
from shapewire.v1.tensorflow_data_pb2 import TensorProto
from shapewire.v1.tensorflow_models_pb2 import GraphDef, NodeDef
from shapewire_server.formats.dumps.entries import (
    LeftOut,
    LoadedTensor,
    Note,
    Reading,
    UniqueNames,
    naming,
)
from shapewire_server.formats.dumps.snapshots import members, part_of
from shapewire_server.formats.dumps.sniffing import first_fields, is_name, sniff_fields
from shapewire_server.formats.tensor_proto import TYPE_NAMES, describe_not_plain, read_tensor_proto
from shapewire_server.runtime.allowance import Allowance

_OP = re.compile(rb"_?[A-Z][\w>]{0,255}")
_CONSTANT_OPS = (memoryview(b"Const"), memoryview(b"HostConst"))
_VARIABLE_OPS = (memoryview(b"Variable"), memoryview(b"VariableV2"), memoryview(b"VarHandleOp"))
_MAY_HAVE_VALUE = re.compile(rb"Const|Var").search  # Far quicker than finding a node's op.
_TRACED_NAME = re.compile(r"(.+)_([0-9]{1,18})")  # TensorFlow numbers the functions it traces.
_FUNCTION_OBJECT_BYTES = 512
_NOT_FROZEN = "it is a variable, so the graph is not frozen; its checkpoint has the values"
_VALUE_KEY = memoryview(b"value")
_NOTHING = memoryview(b"")


def sniff(data: memoryview) -> None:
    nodes = [field for field in first_fields(data) if field.number == GraphDef.NODE_FIELD_NUMBER]
    node = nodes[0].payload if nodes else _NOTHING
    sniff_fields(node, NodeDef)
    name, op = (part_of(node, NodeDef, part) for part in ("name", "op"))
    if not is_name(name) or not _OP.fullmatch(op):
        raise InvalidArgumentError("it does not start with a node")


class Node(NamedTuple):
    """A constant or a variable."""

    name: str  # After its function's name, if it is in one.
    value: memoryview | None  # A constant's TensorProto, which may be empty. None for a variable.


def read(data: memoryview, allowance: Allowance) -> Reading:
    names = UniqueNames()
    for node in nodes_with_values(data, allowance):
        if node is None:
            yield None
        elif node.value is None:
            yield LeftOut(names.add(node.name), _NOT_FROZEN)
        else:
            yield read_constant(names.add(node.name), node.value, allowance)
    if not names.seen:
        yield Note("the graph has no constants")


def nodes_with_values(graph: memoryview, allowance: Allowance) -> Iterator[Node | None]:
    """Gives the graph's own nodes, and then those of its functions. None is a time to pause."""
    yield from _nodes(graph, GraphDef.NODE_FIELD_NUMBER, "")
    functions = []
    for library in repeated(graph, GraphDef.LIBRARY_FIELD_NUMBER):
        for function in repeated(library, GraphDef.Library.FUNCTION_FIELD_NUMBER):
            signature = next(repeated(function, GraphDef.Function.SIGNATURE_FIELD_NUMBER), _NOTHING)
            name = _name_of(signature, GraphDef.Signature)
            allowance.hold(_FUNCTION_OBJECT_BYTES + len(name))
            traced = _TRACED_NAME.fullmatch(name)
            functions.append(
                (traced[1], int(traced[2]), function) if traced else (name, 0, function)
            )
            yield None
    # Neither the order of the functions nor their numbers are the same in two exports of a model.
    for name, _, function in sorted(functions, key=itemgetter(0, 1)):
        yield from _nodes(function, GraphDef.Function.NODE_DEF_FIELD_NUMBER, name and f"{name}/")


def repeated(message: memoryview, number: int) -> Iterator[memoryview]:
    return (field.payload for field in fields(message) if field[:2] == (number, DELIMITED))


def _nodes(owner: memoryview, number: int, prefix: str) -> Iterator[Node | None]:
    for node in repeated(owner, number):
        op = part_of(node, NodeDef, "op") if _MAY_HAVE_VALUE(node) else _NOTHING
        if op in _CONSTANT_OPS:
            yield Node(prefix + _name_of(node, NodeDef), _value_of(node))
        elif op in _VARIABLE_OPS:
            yield Node(prefix + _name_of(node, NodeDef), None)
        else:
            yield None


def _name_of(message: memoryview, kind: type[Message]) -> str:
    return str(part_of(message, kind, "name")[: MAX_TENSOR_NAME_BYTES + 1], "utf-8", "replace")


def read_constant(name: str, tensor: memoryview, allowance: Allowance) -> LoadedTensor | LeftOut:
    with naming(name):
        if not tensor:
            return LeftOut(name, "the graph was saved without the values")
        if (dtype := dtype_of(tensor)) not in TYPE_NAMES:
            return LeftOut(name, describe_not_plain(dtype))
        return LoadedTensor(name, read_tensor_proto(tensor, allowance))


def _value_of(node: memoryview) -> memoryview:
    """The TensorProto in `attr["value"]`."""
    value = _NOTHING
    for name, attribute in members(node, NodeDef):
        if name == "attr" and part_of(attribute, NodeDef.Attribute, "key") == _VALUE_KEY:
            value = part_of(attribute, NodeDef.Attribute, "value")
    return part_of(value, NodeDef.Value, "tensor")


def dtype_of(tensor: memoryview) -> int:
    wanted = TensorProto.DTYPE_FIELD_NUMBER, VARINT
    found = (read_varint(field.payload)[0] for field in fields(tensor) if field[:2] == wanted)
    return next(found, 0)
