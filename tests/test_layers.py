import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import blendwise

ORDER = ["runtime", "table", "task", "splits", "combine", "members", "report", "training"]
ORDER += ["estimators", "cli"]
ROOT = Path(blendwise.__file__).parent


def modules_imported_by(path):
    package = ["blendwise", *path.relative_to(ROOT).parent.parts]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = [*start, *(node.module.split(".") if node.module else [])]
            names = [[*module, alias.name] for alias in node.names]
        else:
            names = [a.name.split(".") for a in node.names] if isinstance(node, ast.Import) else []
        yield from (name[1:] for name in names if name[0] == "blendwise" and name[1:])


def test_the_order_names_every_package():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_from_those_above_it(package):
    below = set(ORDER[ORDER.index(package) + 1 :])
    for path in (ROOT / package).rglob("*.py"):
        assert not below & {name[0] for name in modules_imported_by(path)}, path


def test_no_module_imports_itself_in_a_circle():
    graph = {
        path.relative_to(ROOT).with_suffix("").parts: {
            tuple(module) for name in modules_imported_by(path) for module in (name, name[:-1])
        }
        for path in ROOT.rglob("*.py")
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
