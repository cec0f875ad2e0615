"""The manual's examples run in order and print what their page shows, and the reference is whole.

Python blocks always run. A shell block runs if it calls blendwise and has no placeholder such as
TABLE. With UPDATE_DOCS=1, shown output is rewritten, unless it is shortened with "...".
"""

import glob
import inspect
import os
import re
import shlex
import sys
import tomllib
from argparse import ArgumentParser
from pathlib import Path

import pytest

import blendwise
from blendwise.cli import main
from blendwise.cli.parser import COMMANDS

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>[^`]*)```\n(?:\n```text\n(?P<shown>[^`]*)```)?"
)
PLACEHOLDER = re.compile(r"\b[A-Z]{3,}\b")
# A page that links here starts with the files that the tutorial's first example writes.
PRACTICE_FILES = "(tutorial.md#a-table-to-practise-on)"


def read(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    def runs(example):
        is_command = example["code"].startswith("blendwise")
        is_complete = not PLACEHOLDER.search(example["code"])
        return example["language"] == "python" or (is_command and is_complete)

    return list(filter(runs, EXAMPLE.finditer(read(page))))


def run(example, names):
    if example["language"] == "python":
        exec(example["code"], names)
        return
    for line in example["code"].replace("\\\n", " ").splitlines():
        _, *words = shlex.split(line, comments=True)
        expanded = [each for word in words for each in sorted(glob.glob(word)) or [word]]
        assert main(expanded) == 0, line


def stable_lines(output):
    """The lines without fractions or percentages, which differ a little between machines."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    return {line for line in lines if line and not re.search(r"\d[.%]|\.\.\.", line)}


def rewrite(page, printed):
    text = read(page)
    for example, output in reversed(printed.items()):
        if "..." not in example["shown"]:
            start, end = example.span("shown")
            text = text[:start] + output.strip("\n") + "\n" + text[end:]
    page.write_text(text, encoding="utf-8")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stderr", sys.stdout)
    if PRACTICE_FILES in read(page):
        run(examples(DOCS / "tutorial.md")[0], {})
    names, printed = {}, {}
    for example in examples(page):
        run(example, names)
        output = capsys.readouterr().out
        if example["shown"]:
            printed[example] = output
    if os.environ.get("UPDATE_DOCS"):
        rewrite(page, printed)
        return
    for example, output in printed.items():
        assert output
        assert stable_lines(example["shown"]) <= stable_lines(output)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_says_what_to_install_beyond_blendwise(page):
    project = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]
    commands = " ".join(re.findall(r"pip install[^`\n]*", read(page)))
    requirements = list(project["dependencies"])
    for extra in re.findall(r"\[(\w+)\]", commands):
        requirements += project["optional-dependencies"][extra]
    installed = set(re.findall(r"\w+", " ".join([commands, *requirements])))
    installed |= {"blendwise", "sklearn", *sys.stdlib_module_names}

    code = "".join(example["code"] for example in examples(page))
    needed = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    if "as_frame=True" in code:
        needed.add("pandas")
    assert needed <= installed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_reference_has_every_option_of_every_command():
    options = set()
    for command in COMMANDS.values():
        parser = ArgumentParser()
        if command.declare:
            command.declare(parser)
        options.update(re.findall(r"--[\w-]+", parser.format_usage()))
    assert options <= set(re.findall(r"--[\w-]+", read(DOCS / "command-line.md")))


@pytest.mark.parametrize("name", blendwise.__all__)
def test_the_reference_has_every_public_name_and_parameter(name):
    public = getattr(blendwise, name)
    names = {name, *inspect.signature(public).parameters}
    if inspect.isclass(public):
        for method, function in inspect.getmembers(public, inspect.isfunction):
            if function.__module__.startswith("blendwise") and not method.startswith("_"):
                names |= {method, *inspect.signature(function).parameters}
    names -= {"self", "deep", "params", "predict_params", "input_features"}  # scikit-learn's own.
    assert names <= set(re.findall(r"\w+", read(DOCS / "python.md")))
