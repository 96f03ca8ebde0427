"""The library leaves its host's process as it was, and shows users' text as text."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import steepest
from steepest.text import printable

# Other libraries' imports come first, since what they change is theirs.
HOST = """
import csv, gc, os, signal, sys, warnings
import numba.core.event, numpy as np, pandas, pyarrow, scipy.linalg, scipy.optimize, sklearn.base, threadpoolctl

def state():
    return (
        csv.field_size_limit(), gc.get_threshold(), dict(os.environ), list(warnings.filters), np.geterr(),
        np.get_printoptions(), np.random.get_state()[1].tolist(), list(sys.meta_path), sys.getrecursionlimit(),
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        {kind: list(each) for kind, each in numba.core.event._registered.items() if each},
        {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()},
    )

numba.njit(lambda: 0)()
before = state()
import steepest
X = np.random.default_rng(0).normal(size=(30, 2))
steepest.save(steepest.LinearRegression().fit(X, X[:, 0] ** 2), "model.json")
steepest.load("model.json").predict(X)
steepest.minimize("x^2", [1])
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
"""
NAME = "a\x1b[2J\nb\u202e"


def test_importing_and_fitting_change_nothing_in_the_process_and_print_nothing(tmp_path):
    done = subprocess.run([sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_control_characters_are_spelled_out_and_other_text_is_kept():
    assert printable(NAME + "\udc80 é\u00a0日\\") == "a\\x1b[2J\\nb\\u202e\\udc80 é\u00a0日\\"
    assert printable("a\n\rb", keep="\n") == "a\n\\rb"


@pytest.mark.parametrize("copies", [1, 2], ids=["with errors", "aliased"])
def test_a_summary_spells_out_a_columns_name(copies):
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    frame = pd.DataFrame({f"{NAME}{place}": x for place in range(copies)})
    summary = steepest.LinearRegression(standard_errors=True).fit(frame, x + noise).summary()
    assert "a\\x1b[2J\\nb\\u202e0" in repr(summary)
    assert not {"\x1b", "\u202e"} & set(repr(summary) + summary._repr_html_())
    assert f"{NAME}0" in summary.to_frame().index


def test_a_verdict_spells_out_a_columns_name():
    with pytest.warns(ConvergenceWarning) as warned:
        model = steepest.LogisticRegression(C=np.inf).fit(pd.DataFrame({NAME: [1.0, 2, 3, 4]}), [0, 0, 1, 1])
    for text in (repr(model.result_), repr(model.result_.diagnosis), str(warned[0].message)):
        assert "a\\x1b[2J" in text and "\x1b" not in text


def test_an_error_and_a_comparison_spell_out_names():
    with pytest.raises(steepest.InputError) as refusal:
        steepest.load(NAME)
    race = steepest.compare("x^2", [1], {NAME: "gd"})
    assert all("a\\x1b[2J" in text and "\x1b" not in text for text in (str(refusal.value), repr(race)))
