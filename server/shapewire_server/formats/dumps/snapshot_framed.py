"""HloUnoptimizedSnapshot past 2 GiB: a varint length, the message, then each argument."""

from __future__ import annotations

from contextlib import suppress

from shapewire._base.protobuf import parse_message, read_varint
from shapewire._errors import InvalidArgumentError
from shapewire.v1.xla_dumps_pb2 import HloInputs, LiteralDescriptor
from shapewire_server.formats.dumps import serialized_literal
from shapewire_server.formats.dumps.entries import Reading, repeat_mark
from shapewire_server.formats.dumps.index_reader import IndexReader
from shapewire_server.formats.dumps.snapshots import members, partitions_of
from shapewire_server.runtime.allowance import Allowance

_MODULE_TAG, _PARTITION_TAG = b"\x0a", b"\x12"


def claims(file: IndexReader) -> bool:
    """Recognises the format by its first descriptor, which only the framed message has."""
    with suppress(InvalidArgumentError):
        start, end = _find_partitions(file)
        if file.read(start, 1, "a partition") == _PARTITION_TAG:
            rest = file.read(start, end - start, "the framed message")
            found = (members(partition, HloInputs) for partition in partitions_of(rest))
            first = next((name for partition in found for name, _ in partition), None)
            return first == "arguments_descriptors"
    return False


def index(file: IndexReader, allowance: Allowance) -> Reading:
    start, position = _find_partitions(file)
    message = file.read(start, position - start, "the framed message")
    for repeat, partition in enumerate(partitions_of(message)):
        yield None
        mark = repeat_mark(repeat)
        for number, (field, payload) in enumerate(members(partition, HloInputs)):
            if field != "arguments_descriptors":
                raise InvalidArgumentError("a framed message must hold only descriptors")
            name = f"arguments/{number}"
            size = parse_message(LiteralDescriptor, payload).argument_size_bytes
            file.require(position, size, name + mark)
            end = position + size
            yield from serialized_literal.index_range(file, position, end, name, mark, allowance)
            position = end
    if position < file.size:
        raise InvalidArgumentError(f"{file.size - position} bytes follow the last argument")


def _find_partitions(file: IndexReader) -> tuple[int, int]:
    """Finds the message's range, less the module at its start, which may be large."""
    size, start = read_varint(memoryview(file.start))
    file.require(start, size, "the framed message")
    end = start + size
    if size and file.start[start : start + 1] == _MODULE_TAG:
        module_size, module_start = read_varint(memoryview(file.start), start + 1)
        start = module_start + module_size
    if start > end:
        raise InvalidArgumentError("the module passes the end of the framed message")
    return start, end
