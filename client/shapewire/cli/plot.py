"""Draws where two files' tensors differ. It needs matplotlib, so import it only when asked."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import PurePath

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shapewire._errors import printable
from shapewire._export.whole_file import whole_file
from shapewire.cli.comparison import Comparison, map_extent

_MOST_PANELS = 6


def plot_errors(path: str, comparisons: Mapping[str, Comparison], *, overwrite: bool) -> None:
    maps = {n: c for n, c in comparisons.items() if c.error_map is not None and c.error_map.any()}
    shown = sorted(maps, key=lambda name: -maps[name].outside - maps[name].nan_disagreements)
    shown = [name for name in maps if name in shown[:_MOST_PANELS]]
    figure = Figure(figsize=(8, 0.6 + 2.8 * max(1, len(shown))), layout="constrained")
    title = (
        f"The {len(shown)} worst of {len(maps)} tensors" if len(maps) > len(shown) else "|A - B|"
    )
    figure.suptitle(title if shown else "No paired elements differ")
    for number, name in enumerate(shown, 1):
        _draw(figure, figure.add_subplot(len(shown), 1, number), name, maps[name])
    save_figure(figure, path, overwrite=overwrite)


def save_figure(figure: Figure, path: str, *, overwrite: bool) -> None:
    ending = PurePath(path).suffix.lower().lstrip(".")
    with whole_file(path, overwrite=overwrite) as file:
        figure.savefig(file, format=ending if ending in ("svg", "pdf") else "png", dpi=110)


def _draw(figure: Figure, axes: Axes, name: str, comparison: Comparison) -> None:
    assert comparison.error_map is not None
    (rows, columns), rank = map_extent(comparison.sizes), len(comparison.sizes)
    errors = np.ma.masked_invalid(comparison.error_map)
    image = axes.imshow(
        errors,
        cmap=colormaps["viridis"].with_extremes(bad="red"),
        vmin=0,
        vmax=errors.filled(0).max() or 1,
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
    )
    figure.colorbar(image, ax=axes, label="largest |A - B| in the cell")
    title = f"{printable(name)[:60]} {list(comparison.sizes)}: {comparison.outside} outside"
    if np.ma.is_masked(errors):
        title += "; red is NaN or inf"
    axes.set_title(title, parse_math=False)
    axes.set_xlabel(f"dimension {rank - 1}" if rank else "")
    axes.set_ylabel(
        "" if rank < 2 else "dimension 0" if rank == 2 else f"dimensions 0 to {rank - 2}"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(nbins=6, integer=True, min_n_ticks=1))
