"""The Node helper and its examples, run by Node against a real server."""

import base64
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from shapewire.v1 import decoder_pb2
from testkit.doc_blocks import code_blocks
from testkit.images import picture, png
from testkit.support import MIB, ROOT, missing, program, serving
from testkit.tfrecords import example, sequence_example, tfrecord

EXAMPLES = ROOT / "examples/node"
# `main` is a test's own code. Bytes go in as base64, and what it returns comes out as JSON.
HARNESS = """
const fs = require("node:fs");
const { connect } = require("./examples/node/shapewire");
const withBytes = (_, value) => (value?.b64 ? Buffer.from(value.b64, "base64") : value);
const given = JSON.parse(fs.readFileSync(0), withBytes);
const client = connect(given.address, given.options);
async function all(runs) {
  const list = [];
  for await (const run of runs) list.push(run);
  return list;
}
function plain(key, value) {
  if (Buffer.isBuffer(this[key])) return this[key].toString("latin1");
  if (typeof value === "bigint") return `${value}n`;
  return ArrayBuffer.isView(value) ? Array.from(value) : value;
}
main()
  .catch((error) => ({ error: error.message }))
  .then((result) => console.log(JSON.stringify(result, plain)));
"""


def node(*arguments, stdin=""):
    if not (EXAMPLES / "node_modules").exists():
        missing("node_modules is not installed; run npm install in examples/node")
    command = [program("node"), *arguments]
    return subprocess.run(
        command, cwd=ROOT, input=stdin, text=True, capture_output=True, timeout=60
    )


def evaluate(address, code, **given):
    """Node must also end by itself, with no unhandled error."""
    stdin = json.dumps(
        {"address": address, **given}, default=lambda data: {"b64": base64.b64encode(data).decode()}
    )
    done = node("-e", f"async function main() {{ {code} }} {HARNESS}", stdin=stdin)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def without_bytes(tensors):
    return {name: {k: v for k, v in t.items() if k != "bytes"} for name, t in tensors.items()}


def tensor(type_name, dimensions, values, *levels, sizes=()):
    ragged = {"rowSplits": list(levels), "recordDimensions": list(sizes)}
    return {"type": type_name, "dimensions": dimensions, "values": values} | ragged


@contextmanager
def replying(frames):
    """Gives the address of a stand-in, for the replies that a real server never sends."""
    handler = grpc.stream_stream_rpc_method_handler(
        lambda *_: (decoder_pb2.ReadLiteralStreamResponse(**frame) for frame in frames),
        response_serializer=lambda frame: frame.SerializeToString(),
    )
    service = grpc.method_handlers_generic_handler(
        "shapewire.v1.Decoder", {"ReadLiteralStream": handler}
    )
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads, [service])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()


def test_the_documented_programs_print_their_last_comment_and_a_batch_takes_five_lines():
    batch, *others = code_blocks("docs/grpc.md", "js")
    assert len(re.findall(r"^(?!//).", batch, re.MULTILINE)) == 5
    with serving("--data-root", ROOT / "examples/data") as server:
        for block in batch, *others:
            code = block.replace("127.0.0.1:50051", server.address)
            done = node("--input-type=module", "-e", code)
            assert (done.stdout, done.stderr) == (block.rpartition("\n// ")[2], "")


def test_every_way_to_read_examples_gives_the_same_aligned_tensors_by_name(server):
    tall, wide = picture(2, 1), picture(1, 2)
    examples = [
        sequence_example(
            {"odd": [1], "big": [2**53 + 1], "x": [0.5], "tags": [b"\xff", b""], "i": [png(tall)]},
            nested=[[1, 2], [3]],
        ),
        sequence_example(
            {"odd": [2], "big": [-1], "x": [-2.0], "tags": [b"c"], "i": [png(wide)]}, nested=[[4]]
        ),
    ]
    features = [
        {"name": "odd", "type": "u8"},  # So that no later tensor of a stream is aligned.
        {"name": "big", "type": "s64"},
        {"name": "i", "type": "string", "image": {}},
        {"name": "x", "type": "f64", "dimensions": [1]},
        {"name": "tags", "type": "string", "dimensions": [-1]},
        {"name": "nested", "type": "s16", "dimensions": [-1, -1]},
    ]
    code = """
        const { examples, features, file } = given;
        const [parsed] = await all(client.parseExamplesStream(examples, features));
        const request = { sources: [{ upload: {} }], features, batchSize: 2 };
        const [read] = await all(client.readRecords(request, [file]));
        return [await client.parseExamples(examples, features), parsed.tensors, read.tensors];
    """
    ways = evaluate(
        server.address, code, examples=examples, features=features, file=tfrecord(examples)
    )
    pixels = [*tall.tobytes(), *wide.tobytes()]
    wanted = {
        "odd": tensor("u8", [2], [1, 2]),
        "big": tensor("s64", [2], ["9007199254740993n", "-1n"]),
        "i": tensor("u8", [4, 3], pixels, [0, 2, 3], [0, 1, 2, 4], sizes=[2, 1, 1, 2]),
        "x": tensor("f64", [2, 1], [0.5, -2]),
        "tags": tensor("string", [3], ["\xff", "", "c"], [0, 2, 3]),
        "nested": tensor("s16", [4], [1, 2, 3, 4], [0, 2, 3], [0, 2, 3, 4], sizes=[-1] * 4),
    }
    assert list(map(without_bytes, ways)) == [wanted] * 3


def test_images_too_large_for_one_reply_come_from_the_stream_that_the_error_names(server):
    code = """
        const { images } = await client.decodeImages([given.file], { height: 2, width: 2 });
        const many = [Array(9).fill(given.file), { height: 512, width: 512 }];
        const error = await client.decodeImages(...many).catch((error) => error.message);
        const runs = await all(client.decodeImagesStream(...many));
        const sums = runs.map(({ tensors }) => tensors.images.values.reduce((a, b) => a + b, 0));
        return [images.dimensions, images.values, error, sums.reduce((a, b) => a + b)];
    """
    dimensions, values, error, total = evaluate(
        server.address, code, file=png(np.full((2, 2, 3), 5, "u1"))
    )
    assert (dimensions, values, total) == ([1, 2, 2, 3], [5] * 12, 5 * 9 * 512 * 512 * 3)
    assert re.search("RESOURCE_EXHAUSTED.*call Records/DecodeImagesStream instead", error)


@pytest.mark.parametrize(
    ("name", "size"), [("pred", 1), ("u4", 1), ("f8e4m3fn", 1), ("bf16", 2), ("c128", 16)]
)
def test_a_type_that_javascript_lacks_has_only_bytes(server, name, size):
    source = {"data": b"".join(bytes([value]) * size for value in (0, 1, 0, 1))}
    request = {"source": source, "packed": {"shapeText": f"{name}[2,2]{{0,1}}"}}
    literal = evaluate(server.address, "return client.readLiteral(given.request)", request=request)
    assert literal["bytes"] == [0] * 2 * size + [1] * 2 * size
    assert literal.get("values") == ([0, 0, 1, 1] if name == "pred" else None)


def test_it_reads_while_it_writes_and_leaving_the_loop_ends_an_endless_upload(server):
    code = """
        let stop;
        const stopped = new Promise((resolve) => (stop = resolve));
        function* endless() {
          try { for (;;) yield given.file; } finally { stop(); }
        }
        let count = 0;
        for await (const run of client.readRecords({ sources: [{ upload: {} }] }, endless())) {
          if (!run.tensors.records.values.every((record) => record.length === 65537)) return;
          if ((count += run.count) >= 1000) break;
        }
        await stopped;
        return count;
    """
    assert evaluate(server.address, code, file=tfrecord([bytes(65537)] * 20)) >= 1000


def test_good_runs_come_before_an_error_and_skips_are_reported(server):
    code = """
        const request = { sources: [{ data: given.file }] };
        const good = [];
        try {
          for await (const { tensors } of client.readRecords(request)) {
            good.push(...tensors.records.values);
          }
        } catch (error) {
          const runs = await all(client.readRecords({ ...request, skipDamaged: true }));
          return [good, error.message, runs.flatMap((run) => run.dropped)];
        }
    """
    good, error, dropped = evaluate(server.address, code, file=tfrecord([b"a", b"", b"c"])[:-1])
    assert (good, "DATA_LOSS" in error, len(dropped)) == (["a", ""], True, 1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("client.parseExamples([Buffer.of(255)], [{ name: 'n', type: 's64' }])", "item 0"),
        ("client.parseExamples([], [])", "INVALID_ARGUMENT: the request has no features"),
        ("client.decodeImages([Buffer.from('text')])", "DATA_LOSS: item 0"),
        ("client.readLiteral(request, [Buffer.of(1)])", "OUT_OF_RANGE"),
        ("client.readLiteral(request, Array(50).fill(Buffer.alloc(1 << 20)))", "takes 2 bytes"),
        ("client.readLiteral(request, ['ab'])", "an upload must yield Buffers"),
        ("client.readLiteral(request, fs.createReadStream('no-such-file'))", "ENOENT"),
    ],
)
def test_a_failure_on_either_side_is_thrown_with_its_own_words(server, call, words):
    code = "const request = { source: { upload: {} }, packed: { shapeText: 'u8[2]' } };"
    assert words in evaluate(server.address, f"{code} return {call};")["error"]


def header(*order):
    array = {"element_type": "U8", "dimensions": [2, 2], "layout": {"minor_to_major": order}}
    return {"header": {"tensor": {"array": array}}}


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([header(1, 0), {"chunk": b"abcd"}], "after 4 bytes, with no matching End"),
        ([header(1, 0), {"chunk": b"abcd", "end": {"total_bytes": 5}}], "no matching End"),
        ([header(1, 0), {"chunk": b"abc", "end": {"total_bytes": 3}}], "no matching End"),
        ([header(1, 0), {"chunk": b"abcde", "end": {"total_bytes": 5}}], "more bytes than"),
        ([header(1, 0), header(1, 0)], "a header came before"),
        ([header(0, 1), {"chunk": b"abcd", "end": {"total_bytes": 4}}], "its layout is {0,1}"),
    ],
)
def test_a_reply_that_is_not_whole_or_not_row_major_is_refused(frames, words):
    with replying(frames) as address:
        assert words in evaluate(address, "return client.readLiteral({})")["error"]


def test_a_read_only_token_may_make_every_call(tmp_path):
    (tmp_path / "tokens").write_text("reads read-only\n")
    code = """
        const features = [{ name: "n", type: "u8" }];
        const [run] = await all(client.parseExamplesStream(given.examples, features));
        const { n } = await client.parseExamples(given.examples, features);
        const { images } = await client.decodeImages([]);
        client.close();
        return [run.tensors.n.values, n.values, images.values];
    """
    with serving("--token-file", tmp_path / "tokens") as server:
        examples, options = [example(n=[3])], {"token": "reads"}
        assert evaluate(server.address, code, examples=examples, options=options) == [[3], [3], []]
        assert "UNAUTHENTICATED" in evaluate(server.address, code, examples=examples)["error"]


def test_the_literal_example_streams_a_large_column_major_literal(server, data_root):
    array = np.arange(10_000_000, dtype="f4").reshape(1000, 10_000)
    (data_root / "node.bin").write_bytes(array.tobytes("F"))
    command = [EXAMPLES / "read_literal.js", server.address, "node.bin"]
    assert node(*command, "f32[1000,10000]{0,1}").stdout.splitlines() == [
        f"10000000 values, sum {sum(range(10_000_000))}",
        "in row-major order, the first are 0 1 2 3 4 5",
    ]
    failed = node(*command, "f32[10000001]")
    assert (failed.returncode, "OUT_OF_RANGE" in failed.stderr) == (1, True)


def test_the_records_example_uploads_a_large_file(server, tmp_path):
    records = [example(label=[at % 3], padding=[bytes(MIB // 8)]) for at in range(100)]
    (tmp_path / "records").write_bytes(tfrecord(records))
    command = [EXAMPLES / "count_labels.js", server.address, tmp_path / "records"]
    assert node(*command, "label").stdout == "0: 34\n1: 33\n2: 33\n"
    failed = node(*command, "absent")
    assert (failed.returncode, "feature 'absent'" in failed.stderr) == (1, True)
