"""The `shapewire` command. Its flags are public; nothing in this package is."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

import shapewire
from shapewire._errors import Error, printable
from shapewire._wire.flags import Parser, UsageError
from shapewire.cli import convert, decompress, diff, head, health, index, inspect, queues, read
from shapewire.cli.examples import EXAMPLES
from shapewire.cli.signals import Terminated, raising_on_termination

_COMMANDS = [read, decompress, inspect, head, index, convert, diff, queues, health]
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    _stand_in_for_closed_streams()
    warnings.showwarning = lambda message, *_, **__: _report(f"warning: {message}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # An error is one line, and ours.
    trouble = 2 if arguments[:1] == ["diff"] else 1  # As with diff(1), 1 means "different".
    try:
        if arguments[:1] == ["serve"]:
            return _serve(arguments[1:])
        options = _parser().parse_args(arguments or ["--help"])
        with raising_on_termination():
            status: int | None = options.run(options)
        sys.stdout.flush()
        return status or 0
    except UsageError as error:
        _report(str(error))
        return 2
    except Error as error:
        _report(f"{error.code.name}: {error}")
        return trouble
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return _PIPE_CLOSED
    except (OSError, MemoryError) as error:
        _report(str(error) or "out of memory")
        return trouble
    except Terminated as termination:
        return termination.exit_status
    except KeyboardInterrupt:
        return _INTERRUPTED


def _stand_in_for_closed_streams() -> None:
    """Opens /dev/null for a stream closed by `>&-`, lest a socket or file get its descriptor."""
    for name, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # The lowest that is free.
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, closefd=False))


def _parser() -> Parser:
    parser = Parser(prog="shapewire", description="Turns XLA and TensorFlow bytes into arrays.")
    parser.add_argument("--version", action="version", version=shapewire.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("serve", help="run the gRPC server")
    for command in _COMMANDS:
        name, summary = command.__name__.rpartition(".")[2], (command.__doc__ or "").strip()
        subparser = commands.add_parser(
            name,
            help=summary[0].lower() + summary[1:-1],
            description=summary,
            example=EXAMPLES[name],
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def _serve(arguments: Sequence[str]) -> int:
    from shapewire_server.launch import serve

    serve(arguments)
    return 0


def _report(message: str) -> None:
    clear_progress = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{clear_progress}shapewire: {printable(message)}", file=sys.stderr)
