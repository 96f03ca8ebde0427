"""The examples in the manual and in docstrings run, and the manual's links lead somewhere."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import steepest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
WITH_EXAMPLES = [path for path in sorted((ROOT / "src").rglob("*.py")) if ">>>" in path.read_text("utf-8")]


def skip_without_its_libraries(text):
    for library in {"dask", "jax", "torch"} & set(re.findall(r"(?:^|>>> )(?:import|from) (\w+)", text, re.MULTILINE)):
        pytest.importorskip(library)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    skip_without_its_libraries(text)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.name)
def test_docstrings(path):
    skip_without_its_libraries(path.read_text("utf-8"))
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    outcome = doctest.testmod(module)
    assert outcome.attempted
    assert not outcome.failed


def test_every_public_name_loads_and_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in steepest.__all__:
        assert getattr(steepest, name).__doc__
        assert f"`{name}" in reference


def test_importing_loads_no_library():
    script = "import sys, steepest; print(sorted({'numpy', 'numba', 'sklearn'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_demo(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "breast_cancer.py"], cwd=tmp_path, text=True)
    assert "minimum" in printed
    assert (tmp_path / "descent.png").stat().st_size > 10_000
