import json
import re
import subprocess

import pytest

from shapewire.v1 import decoder_pb2, queues_pb2
from testkit.support import ROOT, program, serving


def test_the_documented_grpcurl_calls_give_the_documented_replies():
    program("grpcurl")
    page = (ROOT / "docs/grpc.md").read_text()
    calls = re.findall(r"^\$ (grpcurl .*(?:\n  +.*)*)\n((?:[^$`\n].*\n)+)", page, re.MULTILINE)
    with serving("--data-root", ROOT / "examples/data") as server:
        for command, reply in calls:
            command = command.replace("127.0.0.1:50051", server.address)
            got = subprocess.check_output(command, shell=True, text=True)
            random_id = r'"id": "[^"]*"'
            assert json.loads(re.sub(random_id, '"id": "..."', got)) == json.loads(reply)
    services = [
        *decoder_pb2.DESCRIPTOR.services_by_name.values(),
        *queues_pb2.DESCRIPTOR.services_by_name.values(),
    ]
    unary = {m.name for service in services for m in service.methods if not m.server_streaming}
    assert unary <= {command.rpartition("/")[2] for command, _ in calls}


@pytest.mark.parametrize(
    ("symbol", "words"),
    [
        (
            "shapewire.v1.Decoder.ReadLiteral",
            "rpc ReadLiteral ( .shapewire.v1.ReadLiteralRequest )",
        ),
        ("shapewire.v1.Decoder.ParseExamples", "( .shapewire.v1.DecoderParseExamplesRequest )"),
        ("shapewire.v1.Records.ParseExamples", "( stream .shapewire.v1.ParseExamplesRequest )"),
        ("grpc.health.v1.Health.Check", "is a method"),
        ("shapewire.v1.Queues", "rpc Dequeue"),
        ("shapewire.v1.Tensor", "repeated bytes strings = 4;"),
        ("shapewire.v1.Tensor.data", "is a field"),
        ("shapewire.v1.Decoder.Nothing", "Symbol not found"),
        ("nothing", "Symbol not found"),
    ],
)
def test_grpcurl_describes_methods_as_well_as_services_and_messages(server, symbol, words):
    command = [program("grpcurl"), "-plaintext", server.address, "describe", symbol]
    done = subprocess.run(command, text=True, capture_output=True)
    assert words in done.stdout + done.stderr
    assert done.returncode == ("not found" in words)


def test_grpcurl_shows_why_a_batch_is_refused(server):
    request = json.dumps({"examples": ["", "/w=="], "features": [{"name": "id", "type": "s64"}]})
    command = [program("grpcurl"), "-plaintext", "-d", request, server.address]
    done = subprocess.run(
        [*command, "shapewire.v1.Decoder/ParseExamples"], text=True, capture_output=True
    )
    assert re.search(r"Code: InvalidArgument\s+Message: item 0: feature 'id'", done.stderr)
