import json
import re
import subprocess

import numpy as np

from shapewire.v1 import decoder_pb2, queues_pb2
from testkit.support import ROOT, program, serving


def test_the_documented_grpcurl_calls_give_the_documented_replies():
    program("grpcurl")
    page = (ROOT / "docs/grpc.md").read_text()
    calls = re.findall(r"^\$ (grpcurl (?:.*\\\n)*.*)\n((?:[^$`\n].*\n)+)", page, re.MULTILINE)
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


def test_the_node_example_streams_a_large_literal(server, data_root):
    node, example = program("node"), ROOT / "examples/node"
    if not (example / "node_modules").exists():
        program("node_modules (run npm install in examples/node)")
    np.arange(10_000_000, dtype="f4").tofile(data_root / "node.bin")
    command = [node, example / "read_literal.js", server.address, "node.bin"]
    printed = subprocess.check_output([*command, "f32[1000,10000]"], text=True)
    assert printed == f"10000000 values, sum {sum(range(10_000_000))}\n"
    failed = subprocess.run([*command, "f32[10000001]"], text=True, capture_output=True)
    assert (failed.returncode, "OUT_OF_RANGE" in failed.stderr) == (1, True)
