"""The constants in an HloModuleProto, alone or inside an HloProto."""

from __future__ import annotations

from shapewire._base.protobuf import DELIMITED, fields
from shapewire._errors import InvalidArgumentError
from shapewire.v1.xla_dumps_pb2 import HloComputation, HloInstruction, HloModule, HloProto
from shapewire_server.formats.dumps.entries import LeftOut, Reading, UniqueNames, proto_entries
from shapewire_server.formats.dumps.hlo_text import NO_CONSTANTS, constant_name
from shapewire_server.formats.dumps.snapshots import members
from shapewire_server.formats.dumps.sniffing import first_fields, is_name
from shapewire_server.runtime.allowance import Allowance

_CONSTANT = memoryview(b"constant")
_PARTITIONS = 2  # An unoptimized snapshot starts as an HloProto does, and goes on with these.


def sniff(data: memoryview) -> None:
    top = first_fields(data)
    if not top or any(field.number == _PARTITIONS for field in top):
        raise InvalidArgumentError("it is not an HloProto")
    sniff_module(top[0].payload)


def sniff_module(data: memoryview) -> None:
    top = first_fields(data)
    if not top or top[0].number != HloModule.NAME_FIELD_NUMBER or not is_name(top[0].payload):
        raise InvalidArgumentError("it does not start with a module's name")


def read(data: memoryview, allowance: Allowance) -> Reading:
    for name, module in members(data, HloProto):
        if name == "hlo_module":
            yield from read_module(module, allowance)


def read_module(data: memoryview, allowance: Allowance) -> Reading:
    names, has_instructions = UniqueNames(), False
    for computation in fields(data):
        yield None
        if computation[:2] != (HloModule.COMPUTATIONS_FIELD_NUMBER, DELIMITED):
            continue
        for instruction in fields(computation.payload):
            yield None
            if instruction[:2] == (HloComputation.INSTRUCTIONS_FIELD_NUMBER, DELIMITED):
                has_instructions = True
                yield from _read_instruction(instruction.payload, names, allowance)
    if has_instructions and not names.seen:
        yield NO_CONSTANTS


def _read_instruction(data: memoryview, names: UniqueNames, allowance: Allowance) -> Reading:
    parts = {}
    for part, payload in members(data, HloInstruction):
        if part == "opcode" and payload != _CONSTANT:
            return
        parts[part] = payload
    if "opcode" not in parts:
        return
    name = constant_name(parts.get("name", memoryview(b"")), names)
    if "literal" in parts:
        yield from proto_entries(name, parts["literal"], allowance)
    else:
        yield LeftOut(name, "the module was saved without the values")
