import pytest

from shapewire.cli import main


@pytest.fixture
def cli(server, capsys, monkeypatch):
    """Runs a command in this process, which is much quicker. Returns its status and output."""
    monkeypatch.setattr("warnings.showwarning", None)  # `main` replaces it.

    def run(*arguments):
        status = main([*map(str, arguments), "--server", server.address])
        return status, "".join(capsys.readouterr())

    return run
