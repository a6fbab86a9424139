"""Images of many sizes, against TensorFlow itself. Optional: see `make interop`."""

import itertools

import numpy as np
import pytest

import shapewire as sw
from testkit import tensorflow_images
from testkit.images import every_kind, is_rgba_png, png
from testkit.tensorflow_images import METHODS, TYPES, digest

pytest.importorskip("tensorflow", reason="see `make interop`")


@pytest.mark.parametrize("size", [(1, 1), (40, 3), (67, 130)])
def test_every_kind_has_tensorflows_pixels(local, size):
    for name, file in every_kind(*size, seed=1).items():
        wanted = tensorflow_images.decoded(file)
        if is_rgba_png(file):
            del wanted["1 f32"]
        assert wanted or name == "gif-moved"
        for form in wanted:
            channels, dtype = form.split()
            (got,) = local.decode_images(file, sw.Image(channels=int(channels), dtype=dtype)).rows()
            assert digest(got) == wanted[form], (name, form)


@pytest.mark.parametrize(("dtype", "channels"), [("u8", 1), ("u8", 3), ("u8", 4), ("u16", 3)])
def test_resizes_are_within_a_level(local, dtype, channels):
    chance, most = np.random.default_rng(channels), np.iinfo(TYPES[dtype]).max
    for stored, wanted in itertools.product([30, 600], [20, 300]):
        pixels = chance.integers(
            0, most + 1, (*chance.integers(1, stored, 2), channels), TYPES[dtype]
        )
        file, size = png(pixels), tuple(chance.integers(1, wanted, 2).tolist())
        for method, antialias in itertools.product(METHODS, (False, True)):
            image = sw.Image(
                size, channels=channels, dtype=dtype, method=method, antialias=antialias
            )
            theirs = tensorflow_images.resized(pixels, size, method, antialias)
            assert abs(local.decode_images(file, image) - theirs).max() < 1, image


def test_a_resized_float_image_is_tensorflows(local, tmp_path):
    depth = np.random.default_rng(0).uniform(0, 10, (48, 64, 1)).astype("<f4")
    images = {"depth": sw.Image(channels=1, dtype="f32")}
    with sw.write_dataset(
        tmp_path / "maps", {"depth": sw.Feature("string[]")}, images=images
    ) as out:
        out.write({"depth": png(depth.view("u1"))})
    for method in METHODS:
        data = local.dataset(tmp_path / "maps").decode({"depth": sw.Image((20, 90), method=method)})
        theirs = tensorflow_images.resized(depth, (20, 90), method, True)
        np.testing.assert_allclose(data[0]["depth"], theirs, atol=1e-4)
