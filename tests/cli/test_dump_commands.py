import gzip
import json
import os
import subprocess
import zlib

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import shapewire as sw
from testkit.dump_files import described, safetensors_file
from testkit.support import SAMPLES, SHAPEWIRE, assert_matches, expected, field, run_cli
from testkit.tfrecords import example, tfrecord

SNAPSHOT = SAMPLES / "mixed.snapshot.pb"
NAN = np.nan


@pytest.fixture
def saved(tmp_path):
    def save(array, shape=None):
        path = tmp_path / f"{len(os.listdir(tmp_path))}.pb"
        path.write_bytes(sw.Literal.from_numpy(array, shape).to_proto_bytes())
        return path

    return save


def test_inspect_summarises_the_finite_values(cli, saved):
    path = saved(np.float32([[0, 0, 12], [np.nan, -np.inf, 4]]), "f32[2,3]{0,1}")
    (tensor,) = json.loads(cli("inspect", path, "--json")[1])["tensors"]
    assert tensor.pop("histogram") == [2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1]
    figures = {"size": 6, "min": 0, "max": 12, "mean": 4, "nan": 1, "inf": 1}
    assert tensor == {"name": "literal", "shape": "f32[2,3]{0,1}", **figures}
    assert "literal f32[2,3]{0,1} 6 0 12 4 1 1 █ ▄ ▄" in " ".join(cli("inspect", path)[1].split())


@pytest.mark.parametrize(
    ("array", "low", "high"),
    [
        (np.uint64([2**64 - 1, 2**64 - 2]), 2**64 - 2, 2**64 - 1),
        (np.array([-1.7e308, 1.7e308, 1.7e308]), -1.7e308, 1.7e308),
        (np.complex64([3 + 4j]), 5, 5),
        (np.array([-8], ml_dtypes.int4), -8, -8),
        (np.float32([np.nan]), None, None),
        (np.zeros((0, 2), bool), None, None),
    ],
)
def test_inspect_takes_any_values(cli, saved, array, low, high):
    (tensor,) = json.loads(cli("inspect", saved(array), "--json")[1])["tensors"]
    assert (tensor["min"], tensor["max"]) == (low, high)


def test_inspect_reads_standard_input_and_escapes_names(server):
    data = safetensors.numpy.save({"a\x1b[2J\nb": np.zeros(1)})
    shown = run_cli("inspect", "-", "--server", server.address, stdin=data).stdout
    assert rb"a\x1b[2J\nb" in shown


def test_inspect_prints_features_that_read_the_file(cli, client, tmp_path):
    def record(n):
        tensor = sw.to_tensor_proto(np.zeros((n, 2), "f2"))
        sometimes = {"rare": [1.0]} if n % 2 else {"mixed": [b"x"]} if n else {"mixed": [1]}
        lists = {"id": [n], "words": [b"x^"] * (n + 1), "text": [b"x^ not zlib"]}
        return example(
            **lists, tensor=[zlib.compress(tensor)], raw=[zlib.compress(b"ab")], **sometimes
        )

    path = tmp_path / "data.bin"
    path.write_bytes(zlib.compress(tfrecord(map(record, range(5)))))
    status, shown = cli("inspect", path)
    assert (status, "compression: ZLIB\nrecords: 5\n" in shown) == (0, True)
    assert "words bytes_list 5 1 to 5" in " ".join(shown.split())
    features = eval(shown.partition("features = ")[2], {"sw": sw})
    assert features == {
        "id": sw.Feature("s64[]"),
        "rare": sw.Feature("f32[?]", default=[]),
        "raw": sw.Feature("u8[2]", "raw", "ZLIB"),
        "tensor": sw.Feature("f16[?,2]", "tensor_proto", "ZLIB"),
        "text": sw.Feature("string[]"),
        "words": sw.Feature("string[?]"),
    }
    assert [batch["id"].tolist() for batch in client.read_examples(path, features)] == [
        [0, 1, 2, 3, 4]
    ]


def test_inspect_reports_other_records_and_damage(cli, tmp_path):
    (tmp_path / "raw").write_bytes(tfrecord([b"\xff"]))
    assert "read_records" in cli("inspect", tmp_path / "raw")[1]
    status, shown = cli("inspect", SAMPLES / "examples_truncated.tfrecord.gz")
    assert (status, "DATA_LOSS" in shown) == (1, True)


@pytest.mark.parametrize("ending", [".safetensors", ".pb", ".tensorproto", ".txt", ".bin"])
def test_convert_keeps_every_bit(cli, client, tmp_path, ending):
    out = tmp_path / f"out{ending}"
    assert cli("convert", SNAPSHOT, out, "--tensor", "arguments/0") == (0, "")
    (literal,) = (
        [client.read_literal(out, "bf16[3,4]")] if ending == ".bin" else client.load(out).values()
    )
    assert_matches(literal.to_numpy(), expected("mixed")["arguments"][0])


def test_convert_widens_only_on_request(cli, tmp_path):
    for name, hint in [("a.npz", "--widen"), ("a.safetensors", "--widen"), ("a.pb", "--tensor")]:
        status, shown = cli("convert", SNAPSHOT, tmp_path / name)
        assert (status, hint in shown, os.listdir(tmp_path)) == (1, True, [])
    for name, reader in [("a.npz", np.load), ("a.safetensors", safetensors.numpy.load_file)]:
        assert cli("convert", SNAPSHOT, tmp_path / name, "--widen")[0] == 0
        assert reader(tmp_path / name)["arguments/2"].tolist() == list(range(-4, 3))
        assert cli("diff", SNAPSHOT, tmp_path / name)[0] == 0


def test_convert_writes_logical_order(cli, tmp_path):
    cli("convert", SAMPLES / "colmajor.snapshot.pb", tmp_path / "a.bin", "--tensor", "result")
    assert np.fromfile(tmp_path / "a.bin", "f4").tolist() == [0, 2, 4, 6, 8, 10]


def test_diff_says_how_much_and_where(cli, saved):
    a = saved(np.float32([[1, 0.25], [104, np.nan]]), "f32[2,2]{0,1}")
    b = saved(np.array([[1, 0.5], [100, 1]], ml_dtypes.bfloat16))
    status, shown = cli("diff", a, b, "--rtol", 0.05)
    assert (status, shown.splitlines()[:-1]) == (
        1,
        [
            "literal: f32[2,2]{0,1} vs bf16[2,2]{1,0}: 1 of 4 outside the tolerance",
            "  largest absolute error: 4 at (1, 0), A = 104.0, B = 100.0",
            "  largest relative error: 0.5 at (0, 1), A = 0.25, B = 0.5",
            "  largest error in ULPs: 128 at (0, 1), A = 0.25, B = 0.5",
            "  NaN on one side only: 1",
        ],
    )


@pytest.mark.parametrize(
    ("a", "b", "flags", "status", "shown"),
    [
        (np.int64([2**63 - 1]), np.int64([2**63 - 2]), [], 1, "absolute error: 1 at"),
        (np.uint64([2**64 - 1]), np.int64([-1]), [], 1, "1.84467e+19"),
        (np.int64([2**53 + 1]), np.float64([2**53]), [], 1, "absolute error: 1 at"),
        (np.int64([-(2**40) - 5]), np.float64([-(2**40) - 5]), [], 0, "equal"),
        (np.int64([-1]), np.float64([-1 + 2**-40]), [], 1, "9.09495e-13"),
        (np.float64([1]), np.nextafter([1.0], 0), [], 1, "ULPs: 1 at"),
        (np.float32([-1e-45]), np.float32([1e-45]), [], 1, "ULPs: 2 at"),
        (np.float32([np.nan, np.inf, 0]), np.float16([np.nan, np.inf, -0.0]), [], 0, "equal"),
        (np.float32([1]), np.float32([np.inf]), ["--rtol", 1], 1, "absolute error: inf"),
        (np.complex64([1j]), np.complex128([2j]), ["--atol", 1], 0, "0 of 1 outside"),
        (np.array([complex(NAN, 1)]), np.array([complex(5, NAN)]), [], 1, "NaN on one side"),
        (np.array([complex(NAN, 1)]), np.array([complex(NAN, 3)]), [], 1, "absolute error: 2 at"),
        (np.array([complex(NAN, 1)]), np.complex64([complex(NAN, 1)]), [], 0, "equal"),
        (np.array([complex(NAN, 1)]), np.array([NAN]), [], 1, "absolute error: 1 at"),
        (np.array([complex(np.inf, 1)]), np.array([complex(np.inf, 3)]), [], 1, "error: 2 at"),
        (np.zeros(2), np.zeros((1, 2)), [], 1, "do not pair"),
        (np.zeros(2), np.zeros(2), ["--atol", "nan"], 2, "finite"),
    ],
)
def test_diff_statuses(cli, saved, a, b, flags, status, shown):
    result = cli("diff", saved(a), saved(b), *flags)
    assert (result[0], shown in result[1]) == (status, True), result


def test_diff_pairs_by_name_and_tells_trouble_from_difference(cli):
    status, shown = cli("diff", SNAPSHOT, SAMPLES / "mixed.unoptimized.txt")
    assert (status, "result/3: only in A" in shown, "4 of 8 tensors" in shown) == (1, True, True)
    assert cli("diff", *[SAMPLES / "strings.tensorproto"] * 2)[0] == 0
    assert cli("diff", SNAPSHOT, SAMPLES / "packed.bin")[0] == 2


@pytest.mark.parametrize(
    ("name", "scope"),
    [
        ("module.hlo.pb", "constants only"),
        ("weights/frozen.pb", "constants only"),
        ("mixed.unoptimized.pb", "arguments only"),
    ],
)
def test_the_verdict_on_programs_says_what_was_compared(cli, name, scope):
    status, shown = cli("diff", SAMPLES / name, SAMPLES / name)
    assert (status, scope in shown.splitlines()[-1]) == (0, True)


def test_the_plot_marks_where_the_error_is(cli, saved, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    a = np.zeros((500, 500), "f4")
    b = a.copy()
    b[:100, :100] = np.nan
    assert cli("diff", saved(a), saved(b), "--plot", tmp_path / "out.png")[0] == 1
    pixels = image.imread(tmp_path / "out.png")
    rows, columns = np.nonzero((pixels[..., :3] == (1, 0, 0)).all(axis=-1))
    assert 0 < rows.max() < pixels.shape[0] / 2
    assert 0 < columns.max() < pixels.shape[1] / 2


def test_inspect_says_that_a_file_is_empty(cli, tmp_path):
    for name, data in [("a.npy", b""), ("a.gz", gzip.compress(b""))]:
        (tmp_path / name).write_bytes(data)
        assert cli("inspect", tmp_path / name)[1].startswith("the file is empty")


def test_inspect_and_diff_say_that_a_snapshot_has_no_result(cli, tmp_path):
    argument = sw.Literal.from_numpy(np.int32([5, 6])).to_proto_bytes()
    path = tmp_path / "early.pb"
    path.write_bytes(field(1, field(1, field(1, b"main"))) + field(2, argument))
    assert "left out result: the snapshot has no result" in cli("inspect", path)[1]
    assert "in B, the snapshot has no result" in cli("diff", SNAPSHOT, path)[1]
    assert "no result" not in cli("inspect", SNAPSHOT)[1]


def test_convert_carries_metadata_over_and_keeps_its_name_free(cli, tmp_path):
    source, out = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    safetensors.numpy.save_file({"a": np.ones(1)}, source, {"format": "pt"})
    assert cli("convert", source, out) == (0, "")
    with safetensors.safe_open(out, "numpy") as written:
        assert written.metadata() == {"format": "pt"}
    np.savez(tmp_path / "in.npz", __metadata__=np.ones(1))
    status, shown = cli("convert", tmp_path / "in.npz", out, "--overwrite")
    assert (status, "keeps the name __metadata__" in shown) == (1, True)


@pytest.mark.parametrize("name", ["../x", "/x", r"..\..\x", r"a\..\..\x", r"\x", "C:x", "a\0b"])
def test_convert_writes_no_archive_that_unpacks_elsewhere(cli, tmp_path, name):
    (tmp_path / "in").write_bytes(safetensors_file({name: described("U8", [1], 0, 1)}, b"x"))
    status, shown = cli("convert", tmp_path / "in", tmp_path / "out.npz")
    assert (status, "not safe as a name" in shown, os.listdir(tmp_path)) == (1, True, ["in"])


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["diff", SNAPSHOT, SNAPSHOT], 0, b""),
        (["convert", SAMPLES / "s4.literal", "-", "--to", "packed"], 1, b"output is closed"),
    ],
)
def test_standard_output_may_be_closed(arguments, status, complaint):
    command = ["sh", "-c", '"$@" >&-', "sh", *SHAPEWIRE, *arguments]
    done = subprocess.run(command, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr.count(b"\n")) == (status, status)
    assert complaint in done.stderr
