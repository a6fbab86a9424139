"""An installation that cannot serve says why."""

import os
import shutil
import subprocess
import sys

import pytest

from testkit.support import ROOT, run_cli


def complaint(*packages):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages))}
    done = run_cli("serve", "--listen", "127.0.0.1:0", env=environment)
    assert done.returncode == 1
    return done.stderr.decode()


@pytest.mark.parametrize(
    ("compiler", "advice"), [("false", "false failed to compile"), ("absent", "install a C++17")]
)
def test_a_failed_compile_is_told_from_a_missing_compiler(tmp_path, compiler, advice):
    source = tmp_path / "source"
    for folder in ("client", "server"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "setup.py", "build", "--build-lib", tmp_path / "built"]
    environment = os.environ | {"CC": compiler, "CXX": compiler}
    subprocess.run(command, cwd=source, env=environment, capture_output=True, check=True)
    # An editable install would otherwise lend its own extension.
    hide = "import sys; sys.modules['shapewire_server.native._loops'] = None"
    (tmp_path / "built" / "sitecustomize.py").write_text(hide)
    assert advice in complaint(tmp_path / "built")


def test_a_library_without_its_c_functions_is_named(tmp_path):
    (tmp_path / "google_crc32c").mkdir()
    (tmp_path / "google_crc32c" / "__init__.py").touch()
    message = complaint(tmp_path)
    assert "google_crc32c is installed, but without the C functions" in message
    assert "extra" not in message
