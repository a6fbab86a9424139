"""Random crops and flips, in plain Python. No release may draw others."""

import hashlib
import math

_MASK = (1 << 64) - 1


def _split_mix(state):
    while True:
        mixed = state = state + 0x9E3779B97F4A7C15 & _MASK
        mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & _MASK
        yield mixed ^ mixed >> 31


def reference_crop(seed, epoch, feature, item, height, width):
    """Returns the top, the left, the height, the width, and whether it is flipped."""
    key = hashlib.shake_128(f"{seed} {epoch} {feature}".encode()).digest(8)
    numbers = _split_mix(int.from_bytes(key, "little") ^ next(_split_mix(item)))

    def below(count):
        return next(numbers) * count >> 64

    def between(low, high):
        return low + (high - low) * (next(numbers) >> 11) / 2**53

    flips = below(2) == 1
    while True:
        area, aspect = height * width * between(0.08, 1), (4 / 3) ** between(-1, 1)
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if rows <= height and columns <= width:
            return below(height - rows + 1), below(width - columns + 1), rows, columns, flips
