import shutil
from glob import glob
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

NATIVE = "server/shapewire_server/native"


class BuildOrLeaveNote(build_ext):
    """The SDK installs without the extension, and pip hides why. The server reads the note."""

    def build_extension(self, extension):
        name = self.get_ext_fullpath(extension.name)
        note = Path(NATIVE if self.editable_mode else Path(name).parent, "build_failure.txt")
        note.unlink(missing_ok=True)
        try:
            super().build_extension(extension)
        except (BaseError, CCompilerError):
            compiler = getattr(self.compiler, "compiler_so_cxx", self.compiler.compiler_so)[0]
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{compiler} failed" if shutil.which(compiler) else "")
            raise


setup(
    cmdclass={"build_ext": BuildOrLeaveNote},
    ext_modules=[
        Pybind11Extension(
            "shapewire_server.native._loops",
            [f"{NATIVE}/module.cc"],
            depends=sorted(glob(f"{NATIVE}/*.h")),
            cxx_std=17,
            extra_compile_args=["-O3", "-ffp-contract=off", "-Wall", "-Wextra"],
            optional=True,
        )
    ],
)
