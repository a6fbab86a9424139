"""Draws some records' images side by side. It needs matplotlib, so import it only when asked."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapewire import Array, Client, Image, Ragged
from shapewire._errors import DataLossError, InvalidArgumentError, printable
from shapewire.cli.plot import save_figure
from shapewire.cli.record_text import elements_of, image_kind

_FRAMES_SHOWN, _MOST_COLUMNS, _MOST_PANELS = 4, 12, 96
_MOST_SIDE = 512  # More pixels than this would not show.
_UNDECLARED = Image(dtype="u16")  # Every format fits this.


class _Panel(NamedTuple):
    record: int
    feature: str
    frame: str  # Which of the feature's images, if it has several.
    encoded: bytes


def draw_images(
    client: Client,
    records: Sequence[Mapping[str, Any]],
    declared: Mapping[str, Image],
    path: str,
    *,
    overwrite: bool,
) -> None:
    """Gives each record that has several images a row. Of many frames, a few are spread evenly."""
    rows = [list(_panels(number, record)) for number, record in enumerate(records)]
    if not (total := sum(map(len, rows))):
        raise InvalidArgumentError("these records hold no JPEG, PNG, WebP, BMP or GIF to draw")
    if max(map(len, rows)) == 1:
        rows = [[panel for row in rows for panel in row]]
    rows = [
        row[at : at + _MOST_COLUMNS] for row in rows for at in range(0, len(row), _MOST_COLUMNS)
    ]
    columns = max(map(len, rows))
    rows = rows[: _MOST_PANELS // columns]
    figure = Figure(figsize=(2.2 * columns, 2.7 * len(rows)), layout="constrained")
    if (shown := sum(map(len, rows))) < total:
        figure.suptitle(f"The first {shown} of {total} images")
    for y, row in enumerate(rows):
        for x, panel in enumerate(row):
            axes = figure.add_subplot(len(rows), columns, y * columns + x + 1)
            try:
                pixels = _pixels(client, panel, declared.get(panel.feature, _UNDECLARED))
            except (DataLossError, InvalidArgumentError) as error:  # Show which image is bad.
                problem = textwrap.fill(printable(error.message.removeprefix("item 0: ")), 28)
                axes.text(0, 0.5, problem, color="red", fontsize=8, parse_math=False)
                _label(axes, panel, "not decoded")
            else:
                _draw(axes, pixels)
                _label(axes, panel, "{}x{}".format(*pixels.shape))
    save_figure(figure, path, overwrite=overwrite)


def _panels(number: int, record: Mapping[str, Any]) -> Iterator[_Panel]:
    for name, value in record.items():
        elements = elements_of(value)
        count = len(elements)
        for at in np.linspace(0, count - 1, min(count, _FRAMES_SHOWN)).round().astype(int).tolist():
            if isinstance(encoded := elements[at], bytes) and image_kind(encoded):
                yield _Panel(number, name, f", {at} of {count}" if count > 1 else "", encoded)


def _pixels(client: Client, panel: _Panel, image: Image) -> Array:
    is_float = image.dtype == "f32"  # TFDS stores each float as the four bytes of a pixel.
    wanted = Image(channels=4) if is_float else Image(channels=image.channels, dtype=image.dtype)
    decoded = client.decode_images(panel.encoded, wanted)
    assert isinstance(decoded, Ragged)
    pixels: Array = decoded.rows()[0]
    return pixels.view("<f4") if is_float else pixels


def _draw(axes: Axes, pixels: Array) -> None:
    height, width, channels = pixels.shape
    step = -(-max(height, width) // _MOST_SIDE)
    few = pixels[::step, ::step]
    if channels >= 3:
        axes.imshow(few / np.float32(np.iinfo(few.dtype).max))
    else:  # A mask or a depth map would be black unless it were stretched over its own range.
        axes.imshow(few[..., 0].copy(), cmap="gray" if few.dtype == np.uint8 else "viridis")


def _label(axes: Axes, panel: _Panel, remark: str) -> None:
    title = f"{printable(panel.feature)[-30:]}\nrecord {panel.record}{panel.frame}; {remark}"
    axes.set_title(title, fontsize=8, parse_math=False)
    axes.set_axis_off()
