"""A page's examples run in order, and print what the page shows.

Python blocks always run. A shell block runs if it calls blendwise and its output is shown. With
UPDATE_DOCS=1, shown output is rewritten, unless it is shortened with "...".
"""

import glob
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from blendwise.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```(python|sh)\n([^`]*)```\n(?:\n```text\n([^`]*)```)?")


def examples(page):
    found = EXAMPLE.finditer(page.read_text(encoding="utf-8"))
    return [m for m in found if m[1] == "python" or (m[3] and m[2].startswith("blendwise"))]


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)[1:]
        assert main([w for word in words for w in sorted(glob.glob(word)) or [word]]) == 0, line


def stable(output):
    """The lines without figures. Those with figures differ a little between machines."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    return [line for line in lines if line and not re.search(r"\d|\.\.\.", line)]


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stderr", sys.stdout)
    names, printed = {}, {}
    for example in examples(page):
        language, code, shown = example.groups()
        exec(compile(code, page.name, "exec"), names) if language == "python" else run_commands(
            code
        )
        output = capsys.readouterr().out
        if shown:
            printed[example] = output
    if os.environ.get("UPDATE_DOCS"):
        rewrite(page, {m: output for m, output in printed.items() if "..." not in m[3]})
        return
    for example, output in printed.items():
        assert output
        assert set(stable(example[3])) <= set(stable(output))


def rewrite(page, printed):
    text = page.read_text(encoding="utf-8")
    for example, output in reversed(printed.items()):
        text = text[: example.start(3)] + output.strip("\n") + "\n" + text[example.end(3) :]
    page.write_text(text, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
