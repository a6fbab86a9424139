"""XLA's protobuf containers of literals. They are walked, not parsed, so no data is copied."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import Message

from shapewire._base.limits import MAX_DUMP_TENSORS, MIB
from shapewire._base.protobuf import DELIMITED, fields, parse_message
from shapewire._base.tasks import Task
from shapewire._errors import InvalidArgumentError
from shapewire._shape import Shape
from shapewire._shape.proto import read_shape_proto
from shapewire.v1.xla_dumps_pb2 import (
    HloInputs,
    HloSnapshot,
    HloUnoptimizedSnapshot,
    RunHloModuleIteration,
    RunHloModuleLiterals,
)
from shapewire_server.formats.dumps.entries import (
    Alias,
    LeftOut,
    LoadedTensor,
    Note,
    Reading,
    bounds_for,
    check_tensor_count,
    proto_entries,
    repeat_mark,
)
from shapewire_server.formats.dumps.sniffing import first_fields, is_name
from shapewire_server.runtime.allowance import Allowance

_LITERAL_FIELDS = ("arguments", "result", "reference_result")
_NOTHING = memoryview(b"")
_MAY_BE_PARAMETER = re.compile(b"parameter").search  # Far quicker than finding an opcode.
_LARGEST_PARAMETER = 1 * MIB
_MOST_FIELDS = 2 * MAX_DUMP_TENSORS
_UNFINISHED = "the snapshot has no result: it was taken before the run ended, or is cut short"
_NOT_COPIED = (
    "XLA stored no values for it, as it does when an argument is donated; "
    "dump again without donate_argnums"
)


def read_snapshot(data: memoryview, allowance: Allowance) -> Reading:
    """Reads a snapshot. An argument or a result that it lacks is reported as left out."""
    with_values = set()
    for found in _literals(data, HloSnapshot, allowance, ""):
        if isinstance(found, LoadedTensor):
            with_values.add(_literal_of(found.name))
        yield found
    present = dict(members(data, HloSnapshot))
    if not present.keys() & {"arguments", "result"}:
        return
    program = present.get("hlo", _NOTHING)
    for _, module in members(program, HloSnapshot.Program):
        yield from _parameter_names(module)
    reason = _NOT_COPIED if "result" in present else _UNFINISHED
    declared = dict(_declared_shapes(program))
    for name, message in declared.items():
        if name not in with_values:
            shape = yield from read_shape_proto(message, bounds_for(allowance))
            yield from (LeftOut(leaf, reason) for leaf in _array_names(name, shape))
    if "result" not in present and "result" not in declared:
        # With no program, these may be the inputs that run_hlo_module takes.
        yield LeftOut("result", _UNFINISHED) if "hlo" in present else Note(_UNFINISHED)


def _literal_of(array_name: str) -> str:
    """Gives the name of the argument or result that an array is, or is a member of."""
    return "/".join(array_name.split("/")[: 2 if array_name.startswith("arguments") else 1])


def _declared_shapes(program: memoryview) -> Iterator[tuple[str, memoryview]]:
    """Gives the name and the serialized shape of each argument, and of the result."""
    numbers = itertools.count()
    for _, module in members(program, HloSnapshot.Program):
        signature = part_of(module, HloSnapshot.Module, "host_program_shape")
        for name, shape in members(signature, HloSnapshot.ProgramShape):
            yield name if name == "result" else f"arguments/{next(numbers)}", shape


def _parameter_names(module: memoryview) -> Reading:
    """Yields the names that the source gave the arguments, such as params['w1']."""
    with suppress(InvalidArgumentError):  # The values do not depend on the program.
        entry = part_of(module, HloSnapshot.Module, "entry_computation_name")
        for field, computation in members(module, HloSnapshot.Module):
            yield None
            parts = members(computation, HloSnapshot.Computation)
            if field == "computations" and next(parts, None) == ("name", entry):
                yield from (_parameter_name(instruction) for _, instruction in parts)


def _parameter_name(data: memoryview) -> Alias | None:
    if not _MAY_BE_PARAMETER(data) or len(data) > _LARGEST_PARAMETER:
        return None
    instruction = parse_message(HloSnapshot.Instruction, data)
    name = instruction.metadata.op_name
    if instruction.opcode != "parameter" or not name:
        return None
    return Alias(f"arguments/{instruction.parameter_number}", name)


def _array_names(name: str, shape: Shape) -> Iterator[str]:
    if shape.is_array:
        yield name
    for index, member in enumerate(shape.tuple_shapes):
        yield from _array_names(f"{name}/{index}", member)


def read_unoptimized(data: memoryview, allowance: Allowance) -> Reading:
    for index, partition in enumerate(partitions_of(data)):
        if not partition and not index:
            yield Note("the module has no arguments")
        yield from _literals(partition, HloInputs, allowance, repeat_mark(index))
    yield from _parameter_names(part_of(data, HloUnoptimizedSnapshot, "hlo_module"))


def read_run_literals(data: memoryview, allowance: Allowance) -> Reading:
    for index, (_, iteration) in enumerate(members(data, RunHloModuleLiterals)):
        yield from _literals(iteration, RunHloModuleIteration, allowance, repeat_mark(index))


def read_iteration(data: memoryview, allowance: Allowance) -> Reading:
    return _literals(data, RunHloModuleIteration, allowance, "")


def sniff_snapshot(data: memoryview) -> None:
    if _has_reference_result(data):
        raise InvalidArgumentError("field 4 is not the name of a platform")


def sniff_iteration(data: memoryview) -> None:
    if not _has_reference_result(data):
        raise InvalidArgumentError("with no reference result, it is read as a snapshot")


def _has_reference_result(data: memoryview) -> bool:
    """Tells an iteration from a snapshot, which has text in the field of the reference result."""
    if any(field.number == HloSnapshot.HLO_FIELD_NUMBER for field in first_fields(data)):
        return False
    return any(
        name == "reference_result" and not is_name(payload)
        for name, payload in members(data, RunHloModuleIteration)
    )


def partitions_of(data: memoryview) -> Iterator[memoryview]:
    found = members(data, HloUnoptimizedSnapshot)
    return (payload for name, payload in found if name == "partitions")


def members(data: memoryview, kind: type[Message]) -> Iterator[tuple[str, memoryview]]:
    """The name and bytes of each declared field that is not a number, in file order."""
    declared = kind.DESCRIPTOR.fields_by_number
    for count, (number, wire_type, payload) in enumerate(fields(data)):
        if count == _MOST_FIELDS:
            raise InvalidArgumentError(f"a message has more than {_MOST_FIELDS} fields")
        if number in declared and wire_type == DELIMITED:
            yield declared[number].name, payload


def part_of(message: memoryview, kind: type[Message], name: str) -> memoryview:
    """Returns the bytes of one of `members`, which are empty if the message lacks it."""
    return dict(members(message, kind)).get(name, _NOTHING)


def _literals(data: memoryview, kind: type[Message], allowance: Allowance, mark: str) -> Reading:
    yield from _count_literals(data, kind)
    numbers = itertools.count()
    for name, payload in members(data, kind):
        if name == "arguments_descriptors":
            raise InvalidArgumentError("its arguments were meant to follow it, in the framed form")
        if name in _LITERAL_FIELDS:
            path = f"{name}/{next(numbers)}" if name == "arguments" else name
            yield from proto_entries(path, payload, allowance, mark)


def _count_literals(data: memoryview, kind: type[Message]) -> Task[None]:
    """Counts the literals. Damage is left to the reader, which can say how far it got."""
    yield None
    literals = (name for name, _ in members(data, kind) if name in _LITERAL_FIELDS)
    with suppress(InvalidArgumentError):
        for count, _ in enumerate(literals, 1):
            check_tensor_count(count)
            yield None
