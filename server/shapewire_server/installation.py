"""Says what an installation lacks for the services, and gives the command that mends it."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapewire._base.extras import install_command, missing_extra
from shapewire._errors import FailedPreconditionError

_EXTENSION = "shapewire_server.native._loops"
_BUILD_FAILURE = Path(__file__).parent / "native" / "build_failure.txt"  # From setup.py.


@contextmanager
def explaining_imports() -> Iterator[None]:
    try:
        importlib.import_module(_EXTENSION)
    except ImportError as error:
        raise FailedPreconditionError(_why_no_extension(error)) from None
    try:
        yield
    except ModuleNotFoundError as error:
        raise missing_extra("server", error) from None
    except ImportError as error:
        raise FailedPreconditionError(f"the server cannot load a library: {error}") from None


def _why_no_extension(error: ImportError) -> str:
    again = "--force-reinstall", "--no-cache-dir"
    if not isinstance(error, ModuleNotFoundError):
        return (
            f"the server's C++ extension was built, but does not load ({error}); "
            f"to build it again, run: {install_command('server', *again)}"
        )
    if _BUILD_FAILURE.exists() and (failure := _BUILD_FAILURE.read_text()):
        return (
            f"{failure} to compile the server's C++ extension, which needs C++17 and Python's "
            f"headers; to see its errors, run: {install_command('server', '--verbose', *again)}"
        )
    return (
        "the server's C++ extension was not built; install a C++17 compiler and Python's "
        f"headers, then run: {install_command('server', *again)}"
    )
