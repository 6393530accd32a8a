"""The manual's Python examples run."""

import re
import shutil

import pytest
from conftest import ROOT
from scripted import teacher


@pytest.mark.parametrize("page", ["docs/judging.md", "docs/synthesis.md"])
def test_python_examples(server, page):
    server.script = teacher
    shutil.copytree(ROOT / "examples", "examples")
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code.replace("http://localhost:8000/v1", server.url), {})
    assert server.calls


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert not anchor or anchor in [title.lower().replace(" ", "-") for title in headings]
