"""The rows of docs/from-tensorflow.md, as expressions to evaluate."""

import re
from contextlib import chdir, contextmanager

from testkit.support import ROOT

PAGE = (ROOT / "docs/from-tensorflow.md").read_text()


def rows_under(heading):
    """The code in each row's cells."""
    (section,) = (text for text in PAGE.split("\n## ") if text.startswith(heading))
    rows = [re.findall(r"\| `([^`]+)`", line) for line in section.splitlines()]
    assert any(rows)
    return [row for row in rows if row]


@contextmanager
def names_of_the_page():
    names = {}
    with chdir(ROOT):
        exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
        with names["client"]:
            yield names
