import gzip
import io
import os
import pty
import subprocess

import ml_dtypes
import numpy as np
import pytest
import safetensors

import shapewire as sw
from shapewire._blocking.for_commands import decompress
from testkit.support import SAMPLES, SHAPEWIRE, run_cli

TEXT = b"s32[2]\n(0): 7\n(1): -1\n"


def test_a_preview_comes_from_a_private_server():
    done = run_cli(
        "read", SAMPLES / "packed.bin", "--shape", "bf16[2,3]", "--layout", "0,1", "--offset", "0"
    )
    assert done.stdout.decode() == "bf16[2,3]{0,1}\n[[-1.5 -0.5  0.5]\n [ 1.5  2.5  3.5]]\n"


def test_inputs_may_be_compressed_piped_or_on_the_server(server, data_root, tmp_path):
    (data_root / "LITERAL.TXT.GZ").write_bytes(gzip.compress(TEXT))
    for source in ([data_root / "LITERAL.TXT.GZ"], ["LITERAL.TXT.GZ", "--server-file"], ["-"]):
        out = tmp_path / f"{len(os.listdir(tmp_path))}.npy"
        done = run_cli("read", *source, "-o", out, "--server", server.address, stdin=TEXT)
        assert (done.returncode, done.stderr) == (0, b"")
        assert np.load(out).tolist() == [7, -1]


def test_the_element_type_is_never_silently_dropped(server, tmp_path):
    read = ["read", SAMPLES / "packed.bin", "--shape", "bf16[2]", "--offset", "0"]
    read += ["--server", server.address, "-o"]
    refused = run_cli(*read, tmp_path / "out.npy")
    assert (refused.returncode, os.listdir(tmp_path)) == (1, [])
    assert b".safetensors" in refused.stderr
    assert b"--widen" in refused.stderr

    run_cli(*read, tmp_path / "out.npy", "--widen")
    assert np.load(tmp_path / "out.npy").tolist() == [-1.5, 1.5]
    run_cli(*read, tmp_path / "out.safetensors")
    ((_, stored),) = safetensors.deserialize((tmp_path / "out.safetensors").read_bytes())
    assert stored["dtype"] == "BF16"
    assert np.frombuffer(stored["data"], ml_dtypes.bfloat16).tolist() == [-1.5, 1.5]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["read", "absent\x1b[0m"], 1, rb"NOT_FOUND: 'absent\x1b[0m'"),
        (["read", "-", "--shape", "f32[99]"], 1, b"OUT_OF_RANGE: f32[99] needs 396 bytes"),
        (["read", "-", "--shape", "f32[4]"], 1, b"takes 16 bytes, but the source has more"),
        (["read", "-", "--shape", "u8[]", "--allow-missing"], 2, b"for text literals"),
        (["read", "-", "--offset", "1"], 2, b"need --shape"),
        (["read", "-", "-o", "out.xyz"], 2, b".npy"),
        (["read", "-", "-o", "absent/out.npy"], 1, b"No such file"),
        (["read"], 2, b"required: FILE"),
        (["decompress"], 1, b"DATA_LOSS: wanted ZLIB, GZIP or ZSTD"),
    ],
)
def test_an_error_is_one_line(server, tmp_path, arguments, status, message):
    done = run_cli(*arguments, "--server", server.address, stdin=TEXT, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (status, b"", 1)
    assert message in done.stderr


def test_unlisted_elements_that_are_allowed_are_a_warning(server):
    done = run_cli(
        "read", "-", "--allow-missing", "--server", server.address, stdin=b"f32[2]\n(0): 1"
    )
    assert (done.returncode, done.stdout) == (0, b"f32[2]{0}\n[ 1. nan]\n")
    assert done.stderr.startswith(b"shapewire: warning: 1 of the 2 elements")


def test_a_terminal_shows_progress_while_the_input_lasts(server):
    screen, terminal = pty.openpty()
    command = [*SHAPEWIRE, "read", "-", "--server", server.address]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal
    ) as cli:
        assert b"working" in os.read(screen, 100)
        assert cli.communicate(TEXT)[0] == b"s32[2]{0}\n[ 7 -1]\n"


def test_decompress_gives_all_of_the_output_or_none(server, tmp_path):
    plain = os.urandom(3_000_000)
    data, flags = gzip.compress(plain, 1), ["--server", server.address]
    assert run_cli("decompress", *flags, stdin=data).stdout == plain
    assert run_cli("decompress", *flags, stdin=data[:-1]).stdout == b""

    (tmp_path / "in.gz").write_bytes(data)
    (tmp_path / "cut.gz").write_bytes(data[:-1])
    statuses = [
        run_cli("decompress", tmp_path / name, "-o", tmp_path / "out", *flags).returncode
        for name in ("in.gz", "cut.gz")
    ]
    assert (statuses, (tmp_path / "out").read_bytes()) == ([0, 1], plain)
    assert sorted(os.listdir(tmp_path)) == ["cut.gz", "in.gz", "out"]


def test_a_repeated_decompression_keeps_nothing_of_the_first(tmp_path):
    source = tmp_path / "in.gz"
    source.write_bytes(gzip.compress(b"the longer content"))

    class Output(io.BytesIO):
        def write(self, chunk):
            super().write(chunk)
            if chunk != b"short":
                source.write_bytes(gzip.compress(b"short"))
                raise sw.UnavailableError("the connection broke", retryable=True)

    with sw.connect() as client:
        decompress(client, source, "GZIP", output := Output())
    assert output.getvalue() == b"short"
