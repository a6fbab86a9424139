"""Compare two files' tensors; exit 0 if they are the same, 1 if not, and 2 for trouble."""

from __future__ import annotations

import argparse
import math
import sys
from typing import NamedTuple

import numpy as np

from shapewire import TensorFile
from shapewire._base.extras import import_extra
from shapewire._errors import NotFoundError, printable
from shapewire._literal import Literal, view_of
from shapewire._strings import StringTensor
from shapewire._wire.flags import UsageError
from shapewire._wire.left_out import unreadable_error
from shapewire._wire.tensors import Tensor
from shapewire.cli.comparison import Comparison, compare
from shapewire.cli.connection import add_server_arguments, connected, source_named
from shapewire.cli.output import add_overwrite_argument, check_output
from shapewire.cli.progress import Progress
from shapewire.cli.selection import Selection, add_selection_arguments
from shapewire.cli.statistics import describe_shape
from shapewire.cli.tensor_input import (
    WAY_PAST_UNREADABLE,
    add_allow_missing_argument,
    add_skip_unreadable_argument,
    all_names,
    open_tensors,
)

_KINDS = {"absolute": "absolute error", "relative": "relative error", "ulp": "error in ULPs"}
# By the start of a format's name: which of a program's values its tensors are.
_SCOPES = {"hlo_": "constants", "graph_def": "constants", "unoptimized_snapshot": "arguments"}


class _Verdict(NamedTuple):
    differs: bool
    lines: list[str]
    comparison: Comparison | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B", help="the reference, for relative errors")
    parser.add_argument(
        "--atol", metavar="X", type=float, default=0.0, help="absolute tolerance (0)"
    )
    parser.add_argument(
        "--rtol", metavar="X", type=float, default=0.0, help="tolerance times |B| (0)"
    )
    parser.add_argument("--format", help="of both files, if their content leaves doubt")
    parser.add_argument("--plot", metavar="OUT.png", help="draw where the errors lie")
    add_overwrite_argument(parser)
    add_allow_missing_argument(parser)
    add_skip_unreadable_argument(parser)
    add_selection_arguments(parser, rename="A's names")
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if not (0 <= options.atol < math.inf and 0 <= options.rtol < math.inf):
        raise UsageError("--atol and --rtol must be finite, and at least 0")
    if options.plot:
        check_output(options.plot, [options.a, options.b], options)
        import_extra("matplotlib", "plot")  # Now, and not after the comparison.
    selection, progress = Selection(options), Progress(sys.stderr)
    with connected(options, progress=progress) as client:
        first, second = (
            open_tensors(client, source_named(name, options), name, options)
            for name in (options.a, options.b)
        )
        a, b = _paired_names(first, second, selection)
        left_out = {
            name: f"in {side}, {file.left_out[own_name]}"
            for side, file, own_names in [("B", second, b), ("A", first, a)]
            for name, own_name in own_names.items()
            if own_name in file.left_out
        }
        names = [name for name in a | b if name not in left_out]
        shared = [name for name in names if name in a and name in b]
        reading_a = progress.counting(first.read(a[name] for name in shared), len(shared))
        reading_b = second.read(b[name] for name in shared)
        verdicts = {
            name: _judge(next(reading_a)[1], next(reading_b)[1], options) for name in shared
        }
    different = 0
    for name in names:
        verdict = verdicts.get(name) or _Verdict(True, [f"only in {'A' if name in a else 'B'}"])
        if verdict.differs:
            different += 1
        print(f"{printable(name)}: " + "\n  ".join(verdict.lines))
    for name, reason in left_out.items():
        print(f"{printable(name)}: not compared: {printable(reason)}")
    for side, file in [("A", first), ("B", second)]:
        for note in file.notes:
            print(f"{side}: {printable(note)}")
    print(f"{different} of {len(names)} tensors differ{_caveats(first, second, len(left_out))}")
    if options.plot:
        from shapewire.cli.plot import plot_errors

        comparisons = {n: v.comparison for n, v in verdicts.items() if v.comparison}
        plot_errors(options.plot, comparisons, overwrite=options.overwrite)
    if left_out and not options.skip_unreadable:
        raise unreadable_error(left_out, WAY_PAST_UNREADABLE)
    return 1 if different else 0


def _caveats(first: TensorFile, second: TensorFile, left_out: int) -> str:
    """Says what the comparison did not cover, for the end of the summary line."""
    caveats = [
        f"{scope} only: the operations are not compared"
        for start, scope in _SCOPES.items()
        if first.format.startswith(start) or second.format.startswith(start)
    ]
    if left_out:
        caveats.append(f"{left_out} not compared")
    return f" ({'; '.join(dict.fromkeys(caveats))})" if caveats else ""


def _paired_names(
    first: TensorFile, second: TensorFile, selection: Selection
) -> tuple[dict[str, str], dict[str, str]]:
    """Maps each pair's name to the tensor's name in A, and in B. A pattern may match either."""
    a, b = all_names(first), all_names(second)
    selection.require_matches(a | b)
    if len(a) == len(b) == 1:  # Formats with one tensor give it no real name.
        return dict(zip(a, a, strict=True)), dict(zip(a, b, strict=True))
    selection.require_renaming(a)
    excluded_a, excluded_b = selection.excluded(a), selection.excluded(b)
    kept_a = {name: selection.new_name(name) for name in a if name not in excluded_a}
    dropped = set(map(selection.new_name, excluded_a)).difference(kept_a.values()) | excluded_b
    wanted = {*map(kept_a.__getitem__, selection.picked(kept_a)), *selection.picked(b)} - dropped
    if not wanted:
        raise NotFoundError("every tensor is excluded")
    names_a = selection.old_names([old for old, new in kept_a.items() if new in wanted])
    return names_a, {name: name for name in b if name in wanted}


def _judge(a: Tensor, b: Tensor, options: argparse.Namespace) -> _Verdict:
    shapes = " vs ".join(dict.fromkeys(describe_shape(tensor.shape) for tensor in (a, b)))
    if isinstance(a, StringTensor) and isinstance(b, StringTensor) and a.shape == b.shape:
        count = 0 if a == b else np.count_nonzero(a.to_numpy() != b.to_numpy())
        outcome = f"{count} of {a.size} strings differ" if count else "equal"
        return _Verdict(bool(count), [f"{shapes}: {outcome}"])
    if not (
        isinstance(a, Literal) and isinstance(b, Literal) and view_of(a).shape == view_of(b).shape
    ):
        return _Verdict(True, [f"{shapes}: the shapes do not pair"])
    result = compare(a, b, options.atol, options.rtol, bool(options.plot))
    largest = {kind: found for kind, found in result.largest.items() if found.error}
    if not largest and not result.differs:
        return _Verdict(False, [f"{shapes}: equal"])
    lines = [f"{shapes}: {result.outside} of {math.prod(result.sizes)} outside the tolerance"]
    for kind, (error, position) in largest.items():
        index = tuple(map(int, np.unravel_index(position, result.sizes)))
        x, y = (_spelled(view_of(tensor)[index]) for tensor in (a, b))
        where = f"({', '.join(map(str, index))})"
        lines.append(f"largest {_KINDS[kind]}: {error:.6g} at {where}, A = {x}, B = {y}")
    if result.nan_disagreements:
        lines.append(f"NaN on one side only: {result.nan_disagreements}")
    return _Verdict(result.differs, lines, result)


def _spelled(value: np.generic) -> str:
    number = value.item()
    return str(np.float32(number) if isinstance(number, float) and value.itemsize < 8 else number)
