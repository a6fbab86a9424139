"""What every test needs, in `tests/` and `stress/` alike."""

import os
import signal
from unittest import mock

import pytest

# A shell's background job starts with Ctrl-C ignored, and so would the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """So that no test writes to the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    with mock.patch.dict(os.environ, SHAPEWIRE_CACHE_DIR=str(folder)):
        yield folder


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """So that no test uses the state folder or the server of whoever runs it."""
    with mock.patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path_factory.mktemp("state"))):
        os.environ.pop("SHAPEWIRE_QUEUE_DIR", None)
        os.environ.pop("SHAPEWIRE_SERVER", None)
        yield
