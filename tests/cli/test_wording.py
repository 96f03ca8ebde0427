import re
from pathlib import Path

import pytest

from steepest.linear.estimators import fitting

PYTHON_SPELLING = r'max_iter|"auto"|C=inf|finite C|alpha=0\b|method=|Use lr'


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("minimize x^2 --start x=1 --lr 2", "Use --lr 0.5, or --lr auto."),
        ("minimize x^2+(y^2-1)^2 --start x=3,y=0 --lr .1", "--method auto and --lr auto"),
        ("compare x^2 --start x=1 --lr 1e-3 --max-iter 5 --methods gd", "Raise --max-iter"),
        ("fit plants.csv --target grew --max-iter 1", "Reached --max-iter"),
        ("fit split.csv --target y --alpha 0", "(--alpha above 0)"),
    ],
)
def test_advice_names_flags(ask, plants, command, advice):
    Path("split.csv").write_text("x,y\n-2,0\n-1,0\n1,1\n2,1\n")
    message = ask(command, status=1)["message"]
    assert advice in message
    assert not re.search(PYTHON_SPELLING, message)


def test_the_way_to_standard_errors_is_a_flag(ask, plants):
    assert "--alpha 0 turns it off" in ask("fit plants.csv --target grew")["stderr_withheld"]


def test_a_column_named_as_an_argument_keeps_its_name(ask):
    Path("runs.csv").write_text("max_iter,y\n-2,0\n-1,0\n1,1\n2,1\n")
    assert " max_iter " in ask("fit runs.csv --target y --alpha 0", status=1)["message"]


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ("1e200,3,0", "", "line 4: column 'a' has 1e+200"),
        ("3,-1e200,0", "", "line 4: column 'y' has -1e+200"),
        ("0,3,0", "", "column 'a' is too small"),
        ("3,3,900", "--model poisson --offset b", "pass it as --exposure"),
        ("3,3,0", "--start a=1e300", "the features, the target or the start are so large"),
    ],
)
def test_an_overflow_names_the_column_or_the_flag(run, row, flags, message):
    Path("t.csv").write_text(f"a,y,b\n1e-200,1,0\n0,2,1\n{row}\n")
    assert message in run(f"fit t.csv --target y {flags}", status=2).stderr


def test_ctrl_c_in_cross_validation_says_so_and_keeps_the_old_model(run, plants, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "cross_validate", interrupt)
    Path("m.json").write_text("old")
    assert "cross-validation" in run("fit plants.csv --target grew --alpha cv --out m.json", status=1).stderr
    assert Path("m.json").read_text() == "old"


def test_predictions_do_not_replace_another_model(run, plants):
    for name in ("a.json", "b.json"):
        run("fit plants.csv --target grew --out", name)
    run("predict a.json plants.csv --out b.json", status=2)
    assert Path("b.json").read_text() == Path("a.json").read_text()
