"""A server refuses a request with a field that it does not know."""

import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

import shapewire as sw
from shapewire._base.protobuf import delimited
from shapewire.v1 import (
    datasets_pb2,
    decoder_pb2,
    dumps_pb2,
    queues_pb2,
    records_pb2,
    xla_data_pb2,
)
from shapewire_server.rpc.unknown_fields import parse_request
from testkit.support import MIB, rpc_error

UNKNOWN = b"\x98\x06\x01"  # Field 99 is 1.
METHODS = [
    method
    for module in (datasets_pb2, decoder_pb2, dumps_pb2, queues_pb2, records_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


def field(number, payload):
    return b"".join(delimited(number, payload))


def call(channel, method, *frames):
    return list(channel.stream_stream(f"/shapewire.v1.{method}")(iter(frames)))


def refused(where, number=99):
    return rpc_error(StatusCode.UNIMPLEMENTED, f"{where} has field {number},", "upgrade the server")


def with_unknown_field(descriptor):
    """Yields the name of each message of ours in a request, and a request with UNKNOWN there."""
    yield descriptor.name, UNKNOWN
    for inner in descriptor.fields:
        if inner.message_type and inner.message_type.file is not xla_data_pb2.DESCRIPTOR:
            for name, data in with_unknown_field(inner.message_type):
                yield name, field(inner.number, data)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_rpc_refuses_an_unknown_field_at_every_depth(channel, method):
    for name, request in with_unknown_field(method.input_type):
        is_frame = method.client_streaming and name == method.input_type.name
        with refused("a frame" if is_frame else name):
            call(channel, f"{method.containing_service.name}/{method.name}", request)


def test_a_header_in_pieces_is_checked_too(channel):
    with refused("FetchHeader"):
        call(channel, "Dumps/Fetch", field(15, UNKNOWN[:1]), field(15, UNKNOWN[1:]), field(1, b""))


def test_a_later_frame_is_checked_before_the_enqueue_takes_effect(channel):
    def request(method, **values):
        return getattr(queues_pb2, f"{method}Request")(**values).SerializeToString()

    queue = {"name": "unknown-fields"}
    call(channel, "Queues/OpenQueue", request("OpenQueue", **queue, spec={"types": ["u8"]}))
    header = {"queue": queue, "components": [{"array": {"element_type": "U8"}}]}
    first, last = request("Enqueue", header=header), request("Enqueue", end={"total_bytes": 1})
    with refused("a frame"):
        call(channel, "Queues/Enqueue", first, field(2, b"\7") + UNKNOWN, last)
    (reply,) = call(channel, "Queues/GetQueue", request("GetQueue", queue=queue))
    call(channel, "Queues/DeleteQueue", request("DeleteQueue", queue=queue))
    assert queues_pb2.GetQueueResponse.FromString(reply).info.size == 0


def test_a_removed_field_is_refused(channel):
    with refused("LoadHeader", 4):
        call(channel, "Dumps/Load", field(1, b"\x20\1") + field(3, b""))


def test_a_shape_may_have_fields_that_only_xla_knows(channel):
    dense_format = b"\x20\1"  # Layout.format, which XLA once wrote.
    layout = field(1, b"\0") + dense_format + UNKNOWN
    shape = xla_data_pb2.Shape(element_type="U8", dimensions=[2]).SerializeToString()
    packed = field(1, shape + field(5, layout) + UNKNOWN) + field(3, layout)
    (reply,) = call(channel, "Decoder/ReadLiteral", field(1, field(1, b"ab")) + field(2, packed))
    assert xla_data_pb2.Literal.FromString(reply).u8s == b"ab"


@pytest.mark.parametrize("position", [0, 32, 9999])
def test_one_unknown_field_is_found_among_many_messages(position):
    def header(component):
        components = [field(1, b"")] * 10_000
        components[position] = component
        return b"".join(field(2, each) for each in components)

    in_shape = header(field(1, UNKNOWN))
    assert len(parse_request(queues_pb2.EnqueueHeader, in_shape).components) == 10_000
    with pytest.raises(sw.UnimplementedError, match="StringsInfo has field 99"):
        parse_request(queues_pb2.EnqueueHeader, header(field(2, UNKNOWN)))


def test_an_unknown_field_is_found_beside_a_large_payload():
    source = field(1, bytes(MIB))
    assert len(parse_request(decoder_pb2.ReadLiteralRequest, field(1, source)).source.data) == MIB
    with pytest.raises(sw.UnimplementedError, match="Source has field 99"):
        parse_request(decoder_pb2.ReadLiteralRequest, field(1, source + UNKNOWN))


def test_health_and_reflection_ignore_unknown_fields(channel):
    reply = channel.unary_unary("/grpc.health.v1.Health/Check")(UNKNOWN)
    assert reply == health_pb2.HealthCheckResponse(status="SERVING").SerializeToString()
    request = reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()
    method = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    (reply,) = channel.stream_stream(method)(iter([request + UNKNOWN]))
    assert b"shapewire.v1.Decoder" in reply
