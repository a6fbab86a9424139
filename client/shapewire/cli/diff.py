"""Compare two files' tensors, or two dump folders; exit 0 if the same, 1 if not, 2 for trouble."""

from __future__ import annotations

import argparse
import math
import sys

from shapewire import Client
from shapewire._base.extras import import_extra
from shapewire._blocking.for_commands import list_runs
from shapewire._wire.flags import UsageError
from shapewire.cli.connection import add_server_arguments, connected, source_named
from shapewire.cli.diff_files import FileDiff, diff_files
from shapewire.cli.diff_folders import DumpFolder, FolderDiff, diff_folders
from shapewire.cli.output import add_overwrite_argument, check_output
from shapewire.cli.progress import Progress
from shapewire.cli.selection import Selection, add_selection_arguments
from shapewire.cli.tensor_input import (
    add_allow_missing_argument,
    add_names_argument,
    add_skip_unreadable_argument,
    check_unreadable,
)
from shapewire.cli.transposing import Transposes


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
    add_names_argument(parser)
    add_allow_missing_argument(parser)
    add_skip_unreadable_argument(parser)
    add_selection_arguments(parser, changing="A's")
    add_server_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if not (0 <= options.atol < math.inf and 0 <= options.rtol < math.inf):
        raise UsageError("--atol and --rtol must be finite, and at least 0")
    if options.plot:
        check_output(options.plot, [options.a, options.b], options)
        import_extra("matplotlib", "plot")  # Now, and not after the comparison.
    selection, transposes, progress = Selection(options), Transposes(options), Progress(sys.stderr)
    with connected(options, progress=progress) as client:
        a, b = (_dump_folder(client, name, options) for name in (options.a, options.b))
        result: FileDiff | FolderDiff
        if a.runs or b.runs:
            result = diff_folders(client, a, b, options, progress)
        else:
            result = diff_files(client, a.name, b.name, options, selection, transposes, progress)
    print(*result.report(), sep="\n")
    if options.plot:
        from shapewire.cli.plot import plot_errors

        plot_errors(options.plot, result.comparisons, overwrite=options.overwrite)
    check_unreadable(result.left_out, options, can_choose=not a.runs)
    return 1 if result.differs else 0


def _dump_folder(client: Client, name: str, options: argparse.Namespace) -> DumpFolder:
    return DumpFolder(name, list_runs(client, source_named(name, options)))
