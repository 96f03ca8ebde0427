"""Imports point down the table in docs/architecture.md, and never round in a circle."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "steepest"
# `Result.plot` and its like load the pictures when called. Nothing else looks up.
EXCEPTION = "core.display", "plots"


def read_imports():
    """Pairs of modules, wherever the import stands: in a function or under TYPE_CHECKING too."""
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
        if path.parent != SOURCE or not path.stem.startswith("__")
    }
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                for alias in node.names:
                    name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                    inner = name.removeprefix("steepest.")
                    target = inner if inner in paths else inner.rpartition(".")[0]
                    if inner != name and target in paths and (module, target.partition(".")[0]) != EXCEPTION:
                        yield module, target


IMPORTS = sorted(set(read_imports()))


def test_imports_point_down():
    opening = (ROOT / "docs" / "architecture.md").read_text("utf-8").partition("\n## ")[0]
    table = re.findall(r"^\| `(\w+)/` \|", opening, re.MULTILINE)
    assert sorted(table) == sorted(path.parent.name for path in SOURCE.glob("*/__init__.py"))

    def depth(module):
        package = module.partition(".")[0]
        return table.index(package) if package in table else len(table)

    assert IMPORTS
    assert [pair for pair in IMPORTS if depth(pair[1]) < depth(pair[0])] == []


@pytest.mark.parametrize("by_folder", [False, True], ids=["modules", "subpackages"])
def test_there_is_no_circle(by_folder):
    graph = defaultdict(set)
    for pair in IMPORTS:
        source, target = (name.rpartition(".")[0] if by_folder else name for name in pair)
        # A package's own modules may lie both below and above its subpackages.
        if source != target and (not by_folder or ("." in source and "." in target)):
            graph[source].add(target)
    assert list(TopologicalSorter(graph).static_order())
