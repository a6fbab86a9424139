"""Libraries that CI installs, and that a test may go without elsewhere."""

import importlib
import os

import pytest


def optional_module(name, way_on):
    if os.environ.get("CI"):
        return importlib.import_module(name)
    return pytest.importorskip(name, reason=way_on)
