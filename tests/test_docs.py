"""The documentation's examples run, and its tables are complete."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir

import pytest

from shapewire_server.settings import Settings
from testkit.buckets import cloud_at
from testkit.doc_tables import names_of_the_page, rows_under
from testkit.support import ROOT, connected, serving

PAGES = [
    "README.md",
    "docs/sdk.md",
    "docs/records.md",
    "docs/datasets.md",
    "docs/queues.md",
    "docs/weights.md",
    "docs/arrow.md",
]


@pytest.fixture(scope="module")
def address():
    """Of the server that the README starts."""
    (flags,) = re.findall(r"^shapewire serve (.*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    with chdir(ROOT), serving(*flags.split()) as server:
        yield server.address


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(tmp_path, address, page):
    run_examples(tmp_path, address, page)


def test_the_examples_with_a_bucket_run(tmp_path, address, s3):
    s3.put_folder("examples", ROOT / "examples" / "data")
    with cloud_at(s3.address):
        run_examples(tmp_path, address, "docs/stores.md")


@pytest.mark.parametrize("heading", ["Reading and parsing", "Features", "Pipelines"])
def test_what_stands_in_for_tensorflow_runs(heading):
    with names_of_the_page() as names:
        for *_, ours in rows_under(heading):
            result = eval(ours, names)
            assert list(result) if isinstance(result, Iterator) else result is not None


def run_examples(tmp_path, address, page):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    ran = 0
    for language, interpreter in [("python", [sys.executable, "-c"]), ("sh", ["sh", "-ec"])]:
        blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        done = subprocess.run(
            [*interpreter, "".join(blocks).replace("127.0.0.1:50051", address)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        ran += len(blocks)
    assert ran


def test_every_flag_and_metric_is_documented():
    flags = {"--" + name.replace("_", "-") for name in Settings.__annotations__} - {"--is-private"}
    with connected("--metrics-listen", "127.0.0.1:0") as (server, client):
        client.list_queues()
        names = (re.sub(r"(_bucket|_count|_sum)?({.*)?$", "", name) for name in server.metrics())
        metrics = {name for name in names if re.fullmatch(r"shapewire_.*(?<!_created)", name)}
    page = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in flags | metrics if f"`{name}`" not in page] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
