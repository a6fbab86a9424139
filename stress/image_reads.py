"""Reads of images of every format, which are checked against Pillow. See `reads.py`."""

import io

import numpy as np
from PIL import Image

import shapewire as sw
from testkit.images import picture, saved
from testkit.reference_crops import reference_crop
from testkit.tfrecords import example, tfrecord

KINDS = ["PNG", "PNG", "JPEG", "JPEG", "WEBP", "BMP", "GIF"]
COUNT, STORED, CROPPED = 42, (56, 56), (20, 24)
FEATURES = {"n": sw.Feature("s32[]"), "image": sw.Feature("string[]")}


def _encoded(n):
    file = saved(picture(*STORED, seed=n), KINDS[n % len(KINDS)])
    # Junk takes a JPEG through the tidying.
    return file[:-2] + bytes(9) + file[-2:] if n % len(KINDS) == KINDS.index("JPEG") else file


FILES = list(map(_encoded, range(COUNT)))
PIXELS = np.stack([Image.open(io.BytesIO(file)).convert("RGB") for file in FILES])


def write_files(folder):
    records = (example(n=[n], image=[file]) for n, file in enumerate(FILES))
    (folder / "images").write_bytes(tfrecord(records))


def decoded_images(client, chance):
    chosen = chance.choices(range(COUNT), k=chance.randint(1, 100))
    pixels = client.decode_images([FILES[n] for n in chosen], sw.Image(STORED, dct="accurate"))
    assert np.array_equal(pixels, PIXELS[chosen])


def cropped_images(client, chance):
    image = sw.Image(CROPPED, fit="random_crop", flip=True, dct="accurate")
    data = client.dataset(sw.ServerFile("images"), FEATURES).decode({"image": image})
    seed, numbers = chance.getrandbits(64), []
    for batch in data.batches(chance.randint(4, 30), seed):
        for n, pixels in zip(batch["n"].tolist(), batch["image"], strict=True):
            top, left, height, width, flips = reference_crop(seed, 0, "image", n, *STORED)
            crop = Image.fromarray(PIXELS[n, top : top + height, left : left + width])
            wanted = np.asarray(crop.resize(CROPPED[::-1], Image.Resampling.BILINEAR), int)
            assert abs(pixels[:, :: -1 if flips else 1] - wanted).max() <= 1  # Pillow rounds twice.
            numbers.append(n)
    assert sorted(numbers) == list(range(COUNT))


READS = [decoded_images, cropped_images]
