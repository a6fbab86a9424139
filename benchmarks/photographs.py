"""Real photographs, from those that scikit-image ships."""

import functools
from importlib.resources import files

import numpy as np
from PIL import Image

NAMES = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]


def views(count, height, width, seed=0):
    """Gives different crops of the photographs, each brought to this size."""
    chance = np.random.default_rng(seed)
    for at in range(count):
        photograph = _opened(NAMES[at % len(NAMES)])
        zoom = min(photograph.width / width, photograph.height / height) * chance.uniform(0.8, 1)
        left = chance.uniform(0, photograph.width - zoom * width)
        top = chance.uniform(0, photograph.height - zoom * height)
        box = left, top, left + zoom * width, top + zoom * height
        yield photograph.resize((width, height), Image.Resampling.LANCZOS, box)


@functools.cache
def _opened(name):
    with (files("skimage") / "data" / name).open("rb") as file:
        return Image.open(file).convert("RGB")
