"""Encoded images of every kind. PNGs are written from the format's definition, others by Pillow."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

_ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
_ADAM7 += [(1, 0, 2, 1)]
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}


def chunk(kind, content=b""):
    checksum = zlib.crc32(kind + content)
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)


def png(samples, depth=None, *, chunks=(), interlaced=False, has_palette=False):
    """Encodes (height, width, channels) samples, with each filter in turn and several IDATs."""
    height, width, channels = samples.shape
    depth = depth or 8 * samples.itemsize
    grids = _ADAM7 if interlaced else [(0, 0, 1, 1)]
    passes = [samples[top::down, left::across] for top, left, down, across in grids]
    data = zlib.compress(b"".join(_filtered(each, depth) for each in passes if each.size))
    colour_type = 3 if has_palette else _COLOUR_TYPES[channels]
    header = struct.pack(">2I5B", width, height, depth, colour_type, 0, 0, interlaced)
    middle = len(data) // 2
    all_chunks = [(b"IHDR", header), *chunks, (b"IDAT", data[:middle]), (b"IDAT", data[middle:])]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in [*all_chunks, (b"IEND",)])


def _filtered(samples, depth):
    height, _, channels = samples.shape
    bits = samples.reshape(height, -1, 1).astype(int) >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(height, -1), axis=1).astype(int)
    step = max(1, channels * depth // 8)
    padded = np.pad(rows, [(1, 0), (step, 0)])
    left, up, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    near = np.stack([left, up, corner])
    paeth = np.take_along_axis(near, abs(left + up - corner - near).argmin(0)[None], 0)[0]
    filters = (np.arange(height) + 4) % 5
    predicted = np.stack([0 * up, left, up, (left + up) // 2, paeth])[filters, np.arange(height)]
    return np.column_stack([filters, rows - predicted]).astype(np.uint8).tobytes()


def saved(image, kind, **options):
    """Encodes an array, or an image of Pillow's."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def picture(height, width, seed=0):
    """Returns RGB waves with a little noise, which compress much as a photograph does."""
    chance = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width, :1][:2]
    waves = np.sin(y * chance.uniform(0, 0.3, 3) + x * chance.uniform(0, 0.3, 3) + seed)
    return (128 + 100 * waves + chance.normal(0, 8, waves.shape)).clip(0, 255).astype(np.uint8)


def every_kind(height=11, width=13, seed=0):
    """Returns an image of each kind that TensorFlow decodes, by name."""
    chance = np.random.default_rng(seed)
    return (
        _pngs(chance, height, width) | _jpegs(height, width, seed) | _others(chance, height, width)
    )


def _pngs(chance, height, width):
    def noise(channels, depth):
        return chance.integers(0, 1 << depth, (height, width, channels))

    found = {}
    for depth in (1, 2, 4, 8, 16):
        for channels in (1, 2, 3, 4) if depth >= 8 else (1,):
            samples, name = noise(channels, depth), f"png-{channels}x{depth}"
            found[name] = png(samples, depth)
            found[f"{name}-interlaced"] = png(samples, depth, interlaced=True)
            if channels % 2:
                clear = (b"tRNS", samples[0, 0].astype(">u2").tobytes())
                found[f"{name}-clear-colour"] = png(samples, depth, chunks=[clear])
            if channels == 3:
                found[f"{name}-srgb"] = png(samples, depth, chunks=[(b"sRGB", b"\0")])
                found[f"{name}-gamma"] = png(samples, depth, chunks=[(b"gAMA", b"\0\0\xd9\3")])
        if depth <= 8:
            palette = (b"PLTE", chance.bytes(3 << depth))
            alphas = (b"tRNS", chance.bytes(1 << depth - 1))
            for name, chunks in [("palette", [palette]), ("palette-alpha", [palette, alphas])]:
                found[f"png-{name}-{depth}"] = png(
                    noise(1, depth), depth, chunks=chunks, has_palette=True, interlaced=depth == 2
                )
    return found


def _jpegs(height, width, seed):
    rgb = picture(height, width, seed)
    cmyk = saved(Image.frombytes("CMYK", (width, height), np.dstack([rgb, rgb[..., 0]])), "JPEG")
    found = {
        f"jpeg-{name}": saved(rgb, "JPEG", subsampling=name) for name in ("4:4:4", "4:2:2", "4:2:0")
    }
    return found | {
        "jpeg-progressive": saved(rgb, "JPEG", progressive=True),
        "jpeg-restarts": saved(rgb, "JPEG", restart_marker_blocks=1, subsampling=0),
        "jpeg-rgb": saved(rgb, "JPEG", keep_rgb=True),
        "jpeg-grey": saved(rgb[..., 0], "JPEG"),
        "jpeg-cmyk": cmyk,
        "jpeg-cmyk-not-adobe": cmyk.replace(b"Adobe", b"Other"),
    }


def _others(chance, height, width):
    rgba = chance.integers(0, 256, (height, width, 4), np.uint8)
    rgb, indexed = rgba[..., :3], Image.fromarray(rgba[..., :3]).quantize(16)
    bmp, gif = saved(rgb, "BMP"), saved(indexed, "GIF", interlace=False)
    frame = gif.index(struct.pack("<c4H", b",", 0, 0, width, height))
    screen, place = struct.pack("<2H", width + 2, height + 1), struct.pack("<2H", 2, 1)
    return {
        "webp-lossy": saved(rgb, "WEBP"),
        "webp-lossy-alpha": saved(rgba, "WEBP"),
        "webp-lossless": saved(rgb, "WEBP", lossless=True),
        "webp-lossless-alpha": saved(rgba, "WEBP", lossless=True, exact=True),
        "bmp-grey": saved(rgba[..., 0], "BMP"),
        "bmp": bmp,
        "bmp-top-down": bmp[:22] + struct.pack("<i", -height) + bmp[26:],
        "bmp-alpha": saved(rgba, "BMP"),
        "gif": gif,
        "gif-interlaced": saved(indexed.resize((16, 16)), "GIF", interlace=True),
        "gif-transparent": saved(indexed, "GIF", transparency=3),
        "gif-moved": gif[:6] + screen + gif[10 : frame + 1] + place + gif[frame + 5 :],
    }


def is_rgba_png(file):
    """Says whether it has four channels of 8 bits, as TFDS's float images do."""
    if not file.startswith(b"\x89PNG") or file[24] == 16:
        return False
    return file[25] == 6 or (file[25] in (2, 3) and b"tRNS" in file)
