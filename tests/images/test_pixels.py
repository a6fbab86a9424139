"""Decoded and resized pixels are TensorFlow's, as tests/data/images records them."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import shapewire as sw
from testkit.images import is_rgba_png, picture, png, saved
from testkit.support import b64
from testkit.tensorflow_images import METHODS, RECORDED, TYPES, digest

CASES = [json.loads(line) for line in (RECORDED / "decoded.jsonl").read_text().splitlines()]
FILES = {case["name"]: b64(case["file"]) for case in CASES}


def one(client, file, **options):
    (pixels,) = client.decode_images(file, sw.Image(**options)).rows()
    return pixels


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_kind_has_tensorflows_pixels(client, channels, dtype):
    form = f"{channels} {dtype}"
    wanted = {case["name"]: case["pixels"][form] for case in CASES if form in case["pixels"]}
    if form == "1 f32":
        wanted = {name: pixels for name, pixels in wanted.items() if not is_rgba_png(FILES[name])}
    images = client.decode_images(
        [FILES[name] for name in wanted], sw.Image(channels=channels, dtype=dtype)
    )
    assert dict(zip(wanted, map(digest, images.rows()), strict=True)) == wanted
    assert len(wanted) > 40


@pytest.mark.parametrize("method", METHODS)
def test_resized_pixels_are_tensorflows_rounded(client, method):
    with np.load(RECORDED / "resized.npz") as recorded:
        names = [name for name in recorded if f" {method} " in name]
        for name in names:
            dtype, _, antialias, fit, *size = name.split()
            options = {"channels": recorded[name].shape[2], "dtype": dtype, "fit": fit}
            image = sw.Image(
                tuple(map(int, size)), method=method, antialias=antialias == "1", **options
            )
            got = client.decode_images(recorded[dtype].tobytes(), image)
            assert got.dtype == TYPES[dtype]
            assert abs(got - recorded[name]).max() < 0.55, name
    assert len(names) == 16


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(1, 4)),
    st.sampled_from(["u8", "u16"]),
    st.booleans(),
)
def test_a_png_gives_back_its_samples(local, shape, dtype, interlaced):
    most = np.iinfo(TYPES[dtype]).max
    samples = np.random.default_rng(shape).integers(0, most + 1, shape, TYPES[dtype])
    got = one(local, png(samples, interlaced=interlaced), channels=shape[2], dtype=dtype)
    np.testing.assert_array_equal(got, samples, strict=True)


def test_the_accurate_dct_gives_pillows_pixels(client):
    file = saved(picture(40, 50), "JPEG")
    pillows = np.asarray(Image.open(io.BytesIO(file)))
    assert np.array_equal(one(client, file, dct="accurate"), pillows)
    assert not np.array_equal(one(client, file), pillows)


def test_a_bmp_with_a_palette_has_its_colours(client):
    indexed = Image.fromarray(picture(5, 7)).quantize(9)
    assert np.array_equal(one(client, saved(indexed, "BMP")), indexed.convert("RGB"))


def test_channels_that_tensorflow_refuses_are_converted(client):
    for name in ["jpeg-4:2:0", "gif", "webp-lossless"]:
        rgb, rgba = one(client, FILES[name]), one(client, FILES[name], channels=4)
        assert np.array_equal(rgba, np.dstack([rgb, np.full(rgb.shape[:2], 255)]))
    rgba = np.asarray(Image.open(io.BytesIO(FILES["webp-lossless-alpha"])))
    assert np.array_equal(one(client, FILES["webp-lossless-alpha"]), rgba[..., :3])


def test_an_rgba_png_is_not_guessed_to_hold_floats_or_colours(client):
    depth = np.array([[[np.nan], [-0.0], [2.5]]], "<f4")
    file = png(depth.view(np.uint8))
    with pytest.raises(sw.InvalidArgumentError, match="colours or TFDS's floats"):
        one(client, file, channels=1, dtype="f32")
    assert one(client, file, channels=4).view("<f4").tobytes() == depth.tobytes()


def test_sixteen_bits_are_narrowed_only_when_asked(client):
    file = png(np.array([[[0x1234, 0xFF00, 0x00FF]]], np.uint16))
    with pytest.raises(sw.InvalidArgumentError, match=r"item 1: .*16 bits.*dtype='u16'"):
        client.decode_images([FILES["gif"], file])
    assert one(client, file, dtype="u8").tolist() == [[[0x12, 0xFF, 0]]]


@pytest.mark.parametrize(
    ("stored", "size", "scale", "rows", "columns"),
    [
        ((8, 12), (8, 8), None, slice(0, 8), slice(2, 10)),
        ((32, 16), (14, 14), 0.875, slice(9, 23), slice(1, 15)),
        ((10, 10), (4, 10), None, slice(3, 7), slice(0, 10)),
    ],
)
def test_a_center_crop_takes_the_middle(client, stored, size, scale, rows, columns):
    pixels = picture(*stored)
    got = client.decode_images(png(pixels), sw.Image(size, fit="center_crop", scale=scale))
    assert np.array_equal(got, pixels[rows, columns])


def test_the_result_has_the_shape_of_the_items(client):
    pixels = np.stack([picture(4, 5, seed) for seed in range(6)])
    items = sw.StringTensor.from_values(list(map(png, pixels))).reshape((2, 3))
    got = client.decode_images(items, sw.Image((4, 5)))
    assert np.array_equal(got, pixels.reshape(2, 3, 4, 5, 3))
    assert got.flags.writeable
    assert client.decode_images([], sw.Image((4, 5))).shape == (0, 4, 5, 3)
    assert client.decode_images([]).rows() == []


def test_many_images_of_their_own_sizes_keep_their_order(client):
    pixels = [picture(100 + n, 300 - n, n) for n in range(8)] * 3
    files = [saved(each, ["BMP", "PNG", "PNG"][n % 3]) for n, each in enumerate(pixels)]
    for got, wanted in zip(client.decode_images(files).rows(), pixels, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 224}, r"size is \(height, width\), but got '224'"),
        ({"size": (0, 4)}, "the height must be"),
        ({"size": (20_000, 20_000)}, "may have 268435456 pixels"),
        ({"channels": 5}, "channels must be a whole number from 1 to 4"),
        ({"dtype": "f16"}, "dtype must be one of u8, u16, f32"),
        ({"fit": "pad"}, "needs a size"),
        ({"size": (4, 4), "scale": 0.5}, "got '0.5' for 'stretch'"),
        ({"size": (4, 4), "fit": "random_crop", "scale": (0.5, 0.1)}, "a rising pair"),
        ({"size": (4, 4), "fit": "center_crop", "scale": float("nan")}, "at most 1"),
        ({"size": (4, 4), "fit": "center_crop", "scale": 10**400}, "at most 1"),
        ({"flip": "no"}, "flip is True or False"),
        ({"method": "cubic"}, "method must be one of"),
    ],
)
def test_a_wrong_setting_is_named(options, words):
    with pytest.raises(sw.InvalidArgumentError, match=words):
        sw.Image(**options)


def test_images_that_decode_alike_are_equal():
    spelled = sw.Image([4, np.int64(5)], dtype=np.uint16, fit=" Pad", method="AREA")
    assert {spelled} == {sw.Image((4, 5), dtype="u16", fit="pad", method="area")}
