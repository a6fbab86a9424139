"""A bad image is an error, and never made-up pixels. Harmless oddities are read."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

import shapewire as sw
from testkit.images import chunk, every_kind, picture, png, saved

PHOTO = picture(64, 80)
JPEGS = {
    "baseline": saved(PHOTO, "JPEG"),
    "progressive": saved(PHOTO, "JPEG", progressive=True),
    "restarts": saved(PHOTO, "JPEG", restart_marker_rows=1),
}
JUNK = b"some junk, " * 5


def before(marker, file, junk=JUNK):
    at = file.rindex(marker)
    return file[:at] + junk + file[at:]


def are_alike(client, *files):
    first, *others = client.decode_images(list(files)).rows()
    return all(np.array_equal(first, other) for other in others)


def png_of(height, width, data=b""):
    header = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND")


@pytest.mark.parametrize(
    "name", ["jpeg-4:2:0", "jpeg-progressive", "png-3x8", "webp-lossy", "bmp", "gif"]
)
def test_a_cut_image_is_data_loss(local, monkeypatch, name):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # As trainers often set it.
    file = every_kind()[name]
    for size in [*range(0, len(file), 11), len(file) - 1]:
        with pytest.raises(sw.DataLossError, match="item 1: "):
            local.decode_images([file, file[:size]])


@pytest.mark.parametrize("kind", ["PNG", "GIF", "WEBP", "BMP", *JPEGS])
def test_bytes_missing_in_the_middle_are_data_loss(client, kind):
    file = JPEGS.get(kind) or saved(PHOTO, kind)
    with pytest.raises(sw.DataLossError, match="item 0: the "):
        client.decode_images(file[:-500] + file[-100:])


@pytest.mark.parametrize("kind", JPEGS)
def test_junk_before_a_marker_is_passed_over(client, kind):
    file = JPEGS[kind]
    markers = [b"\xff\xc4", b"\xff\xda", b"\xff\xd9", *[b"\xff\xd1"] * (kind == "restarts")]
    junks = [b"\0", bytes(100), JUNK, b"\xff\xff"]
    assert are_alike(client, file, *(before(m, file, junk) for m in markers for junk in junks))


@pytest.mark.parametrize("kind", JPEGS)
def test_junk_hides_no_missing_bytes(client, kind):
    file = before(b"\xff\xdb", JPEGS[kind])
    with pytest.raises(sw.DataLossError, match="the JPEG"):
        client.decode_images(file[:-300] + file[-2:])


def test_data_that_outlasts_its_image_is_not_taken_for_junk(client):
    file, scan = JPEGS["baseline"], JPEGS["baseline"].index(b"\xff\xda") + 14
    with pytest.raises(sw.DataLossError, match="damaged pixel data"):
        client.decode_images(file[: scan + 300] + file[scan + 100 :])


def test_zeros_in_place_of_lost_data_are_not_taken_for_padding(client):
    file = saved(picture(240, 320), "JPEG", quality=95)
    with pytest.raises(sw.DataLossError, match="cut short"):
        client.decode_images(file[: len(file) // 2].ljust(len(file) - 2, b"\0") + file[-2:])


def test_a_jpeg_needs_a_scan_of_every_component(client):
    grey = saved(PHOTO[..., 0], "JPEG")
    at = grey.index(b"\xff\xc0")
    three = b"\xff\xc0\0\x11" + grey[at + 4 : at + 9] + b"\3\1\x11\0\2\x11\0\3\x11\0"
    with pytest.raises(sw.DataLossError, match="cut short"):
        client.decode_images(grey[:at] + three + grey[at + 13 :])


def test_a_progressive_jpeg_needs_its_last_scan_even_with_an_end_marker(client):
    file = JPEGS["progressive"]
    scans = [at for at in range(len(file)) if file.startswith(b"\xff\xda", at)]
    assert len(scans) == 10  # By libjpeg's usual script.
    for at in scans[1:]:
        with pytest.raises(sw.DataLossError, match="cut short"):
            client.decode_images(file[:at] + b"\xff\xd9")


def test_arithmetic_codes_are_refused(client):
    with pytest.raises(sw.InvalidArgumentError, match="arithmetic"):
        client.decode_images(JPEGS["baseline"].replace(b"\xff\xc0", b"\xff\xc9", 1))


def test_a_file_too_short_for_its_size_is_damaged_whatever_the_budget(client_with):
    jpeg = JPEGS["baseline"].replace(struct.pack(">2H", 64, 80), struct.pack(">2H", 16000, 16000))
    with client_with("--memory-bytes", "64MiB") as client:
        for file in jpeg, png_of(16000, 16000):
            with pytest.raises(sw.DataLossError, match="cut short"):
                client.decode_images(file, sw.Image((8, 8)))


def test_a_resize_that_would_take_minutes_is_refused(client):
    with pytest.raises(sw.ResourceExhaustedError, match="by way of 32768x16384"):
        client.decode_images(png_of(1, 16384, bytes(1 + 3 * 16384)), sw.Image((32768, 1)))


def test_what_cameras_get_wrong_in_headers_is_read(client):
    file = JPEGS["baseline"]
    scan, tables = file.index(b"\xff\xda"), file.index(b"\xff\xc4")
    odd = [
        file[:11] + b"\2" + file[12:],  # A JFIF version that never was.
        file[: scan + 12] + b"\0" + file[scan + 13 :],  # A scan of no coefficients.
        file[:20] + b"\xff\xe2\0\x14ICC_PROFILE\0\5\2abcd" + file[20:],
        before(b"\xff\xd9", file[:tables] + file[scan:]),  # The standard tables are implied.
        file + JUNK,
    ]
    assert are_alike(client, file, *odd)


def test_every_flipped_bit_of_a_png_is_refused_or_harmless(local):
    file = every_kind(3, 4)["png-palette-2"]
    wanted, refused = local.decode_images(file, sw.Image(channels=4)).tolist(), 0
    for at in range(len(file)):
        flipped = file[:at] + bytes([file[at] ^ 1 << at % 8]) + file[at + 1 :]
        try:
            assert local.decode_images(flipped, sw.Image(channels=4)).tolist() == wanted
        except sw.DataLossError:
            refused += 1
    assert refused > len(file) * 0.8


@pytest.mark.parametrize("rows", [1, 3])
def test_a_png_must_have_the_rows_that_it_declares(client, rows):
    with pytest.raises(sw.DataLossError, match="damaged pixel data"):
        client.decode_images(png_of(2, 2, bytes(7 * rows)))


def test_what_is_no_image_is_quoted(client):
    with pytest.raises(sw.DataLossError, match=r"wanted a JPEG, .* but got '<html>\\n404'"):
        client.decode_images(b"<html>\n404")


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_is_not_cut_to_one_frame(client, kind):
    file = saved(PHOTO, kind, save_all=True, append_images=[Image.fromarray(255 - PHOTO)])
    with pytest.raises(sw.InvalidArgumentError, match="is animated"):
        client.decode_images(file)


def test_too_many_pixels_are_refused_from_the_header(client):
    jpeg, gif = JPEGS["baseline"], saved(PHOTO, "GIF")
    webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0" + bytes(4) + b"\xff\xff\0" * 2
    size = struct.pack(">2H", 64, 80), struct.pack("<c4H", b",", 0, 0, 80, 64)
    huge = jpeg.replace(size[0], b"\xfe" * 4), gif.replace(size[1], b",\0\0\0\0" + b"\xfe" * 4)
    for file in [png_of(2**31 - 1, 2**31 - 1), png_of(16_385, 16_384), webp, *huge]:
        with pytest.raises(sw.ResourceExhaustedError, match="may have 268435456 pixels"):
            client.decode_images(file, sw.Image((8, 8)))


def test_pillows_own_limit_is_named(local, monkeypatch):
    file = saved(PHOTO, "WEBP")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    if int(Image.__version__.split(".")[0]) < 13:
        pytest.skip("this Pillow applies its limit only in Image.open")
    with pytest.raises(sw.ResourceExhaustedError, match=r"PIL\.Image\.MAX_IMAGE_PIXELS"):
        local.decode_images(file)


def test_too_many_scans_are_refused(client):
    file = JPEGS["progressive"]
    last_scan = file[file.rindex(b"\xff\xda") : -2]
    with pytest.raises(sw.ResourceExhaustedError, match="may have 500 scans"):
        client.decode_images(file[:-2] + last_scan * 500 + file[-2:])


def test_sizes_are_charged_before_decoding(client_with):
    with client_with("--memory-bytes", "64MiB", "--max-tensor-bytes", "8MiB") as client:
        with pytest.raises(sw.ResourceExhaustedError, match="--memory-bytes"):
            client.decode_images(png_of(8000, 8000) + bytes(8000), sw.Image((8, 8)))
        with pytest.raises(sw.ResourceExhaustedError, match="--max-tensor-bytes"):
            client.decode_images([png_of(1000, 1000, bytes(3001 * 1000))] * 3)
        assert client.decode_images(png(PHOTO), sw.Image((8, 8))).shape == (8, 8, 3)
