"""The documentation's examples run, and its tables are complete."""

import ast
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir

import pytest

import shapewire as sw
from shapewire_server.settings import Settings
from testkit.buckets import cloud_at
from testkit.doc_tables import names_of_the_page, rows_under
from testkit.support import ROOT, connected, missing, program, serving

PAGES = [
    "README.md",
    "docs/sdk.md",
    "docs/records.md",
    "docs/datasets.md",
    "docs/steps.md",
    "docs/images.md",
    "docs/writing.md",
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


def test_the_readmes_server_serves_the_robots_episodes(address):
    with sw.connect(address) as client:
        assert len(client.dataset(sw.ServerFile("rlds_robot"), split="train")) == 6


def test_the_readmes_call_from_node_prints_what_it_says(address):
    program("node")
    if not (ROOT / "examples/node/node_modules").exists():
        missing("run npm install in examples/node")
    page = (ROOT / "README.md").read_text().replace("127.0.0.1:50051", address)
    ((command, printed),) = re.findall(r"^(node .*)\n((?:# .*\n)+)", page, re.MULTILINE)
    got = subprocess.check_output(command, shell=True, cwd=ROOT, text=True)
    assert got == printed.replace("# ", "")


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


def test_the_reference_has_each_public_name_once():
    public = []
    for module in ("__init__.py", "aio.py", "ray.py", "torch/__init__.py"):
        # Read and not imported, since the integrations' libraries may be missing.
        source = (ROOT / "client/shapewire" / module).read_text()
        names = ast.literal_eval(re.search(r"__all__ = (\[.*?\])", source, re.DOTALL)[1])
        prefix = module.removesuffix("__init__.py").replace("/", ".").removesuffix("py")
        public += [f"shapewire.{prefix}{name}" for name in names if name != "aio"]
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    assert sorted(re.findall(r"^::: (.*)", pages, re.MULTILINE)) == sorted(public)


def prose_of(text):
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.DOTALL | re.MULTILINE)


def anchors_of(text):
    """The anchors that GitHub gives a page's headings. A repeated one gets -1, -2 and so on."""
    anchors = []
    for heading in re.findall(r"^#{1,6} +(.*?) *$", prose_of(text), re.MULTILINE):
        shown = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading)
        slug = re.sub(r"[^\w -]", "", shown.lower()).replace(" ", "-")
        numbered = itertools.chain([slug], (f"{slug}-{n}" for n in itertools.count(1)))
        anchors.append(next(anchor for anchor in numbered if anchor not in anchors))
    return anchors


def test_anchors_follow_githubs_rule():
    page = "# A request's way\n## `to_arrow`, [Ray](x.md) & --flags\n```\n# No\n```\n# Ünï\n# Ünï\n"
    assert anchors_of(page) == ["a-requests-way", "to_arrow-ray----flags", "ünï", "ünï-1"]


def test_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "tests/data/README.md"]:
        for link in re.findall(r"\]\(([^)]+)\)", prose_of(page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target.read_text())):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []
