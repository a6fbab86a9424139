"""Copies the manual's sources to build/manual, laid out as in the repository.

That takes the README, docs/ and whatever they link to, so one link works in both places. A source
file or folder becomes a page that lists it.
"""

import os
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS, GATHERED = ROOT / "docs", ROOT / "build/manual"
RELATIVE_LINK = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")


def gather(path: Path) -> None:
    copy = GATHERED / path.relative_to(ROOT)
    if needs_listing(path):
        copy = Path(f"{copy}.md")
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if needs_listing(path):
        copy.write_text(f"# `{path.relative_to(ROOT)}`\n\n{listing_of(path)}")
        return
    shutil.copy(path, copy)
    if path.suffix == ".md":
        copy.write_text(RELATIVE_LINK.sub(lambda link: follow(link[0], path), path.read_text()))


def follow(link: str, page: Path) -> str:
    """Gathers a link's target, and returns the link to its copy."""
    target = Path(os.path.normpath(page.parent / link))
    if not (target.exists() and target.is_relative_to(ROOT)):
        sys.exit(f"{page.relative_to(ROOT)}: the link to {link} is broken")
    gather(target)
    return f"{link.rstrip('/')}.md" if needs_listing(target) else link


def needs_listing(path: Path) -> bool:
    return path.suffix != ".md" and not path.is_relative_to(DOCS)


def listing_of(path: Path) -> str:
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file())
        return "".join(f"## {file.name}\n\n{listing_of(file)}" for file in files)
    return f"````{path.suffix[1:]}\n{path.read_text()}````\n\n"


def check_navigation() -> None:
    """Zensical itself lets a menu lead nowhere, or leave a page out."""
    listed = set(re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE))
    pages = {"README.md", "CHANGELOG.md"}
    pages.update(str(page.relative_to(ROOT)) for page in DOCS.rglob("*.md"))
    if differing := listed ^ pages:
        sys.exit(f"mkdocs.yml: nav must list just the pages that exist; see {sorted(differing)}")


if __name__ == "__main__":
    check_navigation()
    shutil.rmtree(GATHERED, ignore_errors=True)
    for source in [ROOT / "README.md", *DOCS.rglob("*.*")]:
        gather(source)
