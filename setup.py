from glob import glob

from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

NATIVE = "server/shapewire_server/native"

setup(
    ext_modules=[
        Pybind11Extension(
            "shapewire_server.native._loops",
            [f"{NATIVE}/module.cc"],
            depends=sorted(glob(f"{NATIVE}/*.h")),
            cxx_std=17,
            extra_compile_args=["-O3", "-Wall", "-Wextra"],
            optional=True,  # The SDK installs without a compiler. The server checks at start.
        )
    ]
)
