import html
import json
from pathlib import Path

import pytest
from PIL import Image

ROWS = "x,y,kind\n" + "".join(f"{i},{2 * i + i % 3},{'abc'[i * i % 7 % 3]}\n" for i in range(30))


def test_a_run_that_fails_is_still_drawn_and_json_stays_json(run):
    output = run("minimize x^2 --start x=1 --lr 2 --max-iter 20 --plot a.png --report a.html --json", status=1)
    assert json.loads(output.stdout)["verdict"] == "diverged"
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "diverged" in Path("a.html").read_text("utf-8")[:5000]


def test_a_comparison_is_animated(run):
    assert "Wrote race.gif" in run("compare x^4 --start x=1 --methods auto,lbfgs --plot race.gif --kind curve").stdout
    with Image.open("race.gif") as image:
        assert image.n_frames > 2


@pytest.mark.parametrize(
    ("flags", "label"), [("--target kind", "observed class"), ("--target y --formula a*x --start a=1", "y = a*x")]
)
def test_fit_draws_and_reports(run, flags, label):
    Path("rows.csv").write_text(ROWS)
    run(f"fit rows.csv {flags} --plot fit.svg --kind fit --report fit.html")
    assert f"<!-- {label} -->" in Path("fit.svg").read_text("utf-8")
    assert "Fit and residuals" in Path("fit.html").read_text("utf-8")


def test_a_report_says_all_that_the_terminal_does(run):
    Path("rows.csv").write_text("x,y,kind\n" + "".join(f"{i},{2 * i},{'ab'[i % 2]}\n" for i in range(80)))
    lines = run("fit rows.csv --target y --holdout 0.2 --report fit.html").stdout.splitlines()
    page = html.unescape(Path("fit.html").read_text("utf-8"))
    wanted = [line.strip() for line in lines[: lines.index("")] + [each for each in lines if each.startswith("On ")]]
    assert len(wanted) > 5
    assert [line for line in [*wanted, "The fit is exact"] if line not in page] == []


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--plot rows.png", "is an input"),
        ("--plot fit.jpeg", "ends in .png"),
        ("--report fit.txt", "ends in .html"),
        ("--report missing/fit.html", "folder does not exist"),
        ("--kind fit", "needs --plot"),
        ("--out fit.png --plot ./fit.png", "same file"),
    ],
)
def test_names_are_checked_before_the_file_is_read(run, flags, complaint):
    Path("rows.png").write_text(ROWS)
    assert complaint in run(f"fit rows.png --target absent {flags}", status=2).stderr
    assert [file.read_text() for file in Path().iterdir()] == [ROWS]
