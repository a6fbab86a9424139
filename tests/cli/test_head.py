"""`shapewire head` prints the first records of any source, and draws their images."""

import base64
import gzip
import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from shapewire.cli import main
from testkit.images import png, saved
from testkit.support import ROOT, SHAPEWIRE
from testkit.tfrecords import example, tfrecord

RED, BLUE = (np.full((8, 8, 3), colour, np.uint8) for colour in [(255, 0, 0), (0, 0, 255)])
RECORDS = [
    example(id=[n], text=[b"a\x1b[2J"], noise=[b"\xff\0"], scores=[0.5, float("nan")] * 5)
    for n in range(5)
]


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "a.tfrecord.gz").write_bytes(gzip.compress(tfrecord(RECORDS)))
    return path


def test_text_is_brief_and_escaped(cli, file):
    assert cli("head", file, "-n", 1) == (
        0,
        "record 0\n"
        "  id      s64[]     0\n"
        "  noise   string[]  <binary, 2 bytes>\n"
        "  scores  f32[10]   0.5, nan, 0.5, nan, 0.5, nan, 0.5, nan, ...\n"
        "  text    string[]  'a\\x1b[2J'\n",
    )


def test_json_has_every_value(cli, file):
    status, output = cli("head", file, "--json")
    wanted = {
        "noise": {"base64": base64.b64encode(b"\xff\0").decode()},
        "scores": [0.5, "NaN"] * 5,
        "text": "a\x1b[2J",
    }
    assert status == 0
    assert list(map(json.loads, output.splitlines())) == [{"id": n} | wanted for n in range(3)]
    assert cli("head", file, "--json", "--feature", "id=u8[1]", "-n", 9)[1].count('{"id": [') == 5


def test_damage_shows_only_if_it_is_among_the_first(cli, tmp_path):
    (path := tmp_path / "cut").write_bytes(tfrecord([b"\xffone", b"\xfftwo", b"\xffthree"])[:-6])
    assert cli("head", path, "-n", 2)[1].count("<binary, 4 bytes>") == 2
    status, output = cli("head", path)
    assert (status, "DATA_LOSS" in output) == (1, True)


def test_standard_input_is_read():
    command = [*SHAPEWIRE, "head", "-", "--json", "--feature", "id"]
    shown = subprocess.check_output(command, input=tfrecord(RECORDS[:2]))
    assert shown == b'{"id": 0}\n{"id": 1}\n'


def test_a_folder_shows_its_training_split_and_its_labels(capsys, monkeypatch):
    monkeypatch.setattr("warnings.showwarning", None)
    assert main(["head", str(ROOT / "examples/data/shapes"), "-n", "200"]) == 0
    shown = capsys.readouterr().out
    assert (shown.count("<PNG, "), "0 (disc)" in shown) == (192, True)


def test_the_sheet_has_each_records_images(cli, tmp_path, file):
    records = [example(image=[png(RED)]), example(image=[saved(BLUE, "BMP")])]
    (path := tmp_path / "images").write_bytes(tfrecord(records))
    sheet = tmp_path / "sheet.png"
    assert cli("head", path, "--plot", sheet)[0] == 0
    pixels = np.asarray(Image.open(sheet).convert("RGB"))
    _, width, _ = pixels.shape
    assert (pixels[150, [width // 4, 3 * width // 4]] // 128).tolist() == [[1, 0, 0], [0, 0, 1]]
    assert "--overwrite" in cli("head", path, "--plot", sheet)[1]
    path.write_bytes(tfrecord([example(image=[png(RED)[:-20]]), records[1]]))
    assert cli("head", path, "--plot", drawing := tmp_path / "cut.svg")[0] == 0
    assert "the PNG is cut short" in drawing.read_text()
    assert "hold no JPEG" in cli("head", file, "--plot", tmp_path / "none.png")[1]
