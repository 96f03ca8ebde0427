"""How a summary reads."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest

import steepest
from steepest.core.inference import Summary
from tests.linear.references import small_table, unpenalised


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3e-5, 1, 4e3), (1e-12, 1, 1e9), (1e6, 1e7, 1e8)], ids=str)
def test_each_column_has_one_format_that_keeps_three_digits(sizes):
    errors = 1.2345 * np.array(sizes)
    _, rows = Summary(["a", "b", "c"], errors * [1e3, -2, 0.5], errors).table()
    for column in list(zip(*rows, strict=True))[1:]:
        assert len({re.sub(r"\d", "0", cell.partition(".")[2]).replace("-", "+") for cell in column}) == 1
    assert [float(row[2]) for row in rows] == pytest.approx(errors, rel=5e-3)


def test_no_p_value_is_zero():
    summary = Summary(["a"], np.array([1e3]), np.ones(1))
    assert summary.columns()["p_value"][0] > 0
    assert "<0.0001" in repr(summary)


def test_ratios_are_the_table_exponentiated():
    for kind, name in (("logistic", "odds_ratio"), ("poisson", "rate_ratio")):
        summary = unpenalised(kind).fit(*small_table(kind)).summary(0.8)
        expected = np.exp(summary.to_frame()[["estimate", "lower", "upper"]])
        pd.testing.assert_frame_equal(summary.ratios(), expected.rename(columns={"estimate": name}))
        assert name.replace("_", " ") in repr(summary)


def test_effects_are_ranked_whatever_the_units():
    X, y = small_table("linear", rows=600, columns=210)
    units = 10.0 ** np.random.default_rng(0).integers(-3, 4, 210)
    plain, scaled = (unpenalised("linear").fit(each, y).summary() for each in (X / X.std(axis=0), X * units))
    pd.testing.assert_frame_equal(scaled.effects(), plain.effects())
    assert plain.effects().estimate.to_dict() == pytest.approx(plain.to_frame().estimate[1:].to_dict())
    unasked = steepest.LinearRegression().fit(X * units, y).summary()
    assert [row[0] for row in unasked.table(5)[1]] == list(plain.effects().index[:5])


@pytest.mark.parametrize("name", [name for name in steepest.__all__ if hasattr(getattr(steepest, name), "partial_fit")])
def test_an_estimator_documents_all_that_it_takes_and_sets(name):
    kind = getattr(steepest, name)
    methods = [each for label, each in inspect.getmembers(kind, inspect.isfunction) if not label.startswith("_")]
    for subject in (kind, *(each for each in methods if each.__module__.startswith("steepest"))):
        section = re.search(r"(?s)Parameters\n-+\n(.*?)(\n\n|$)", inspect.getdoc(subject))[1]
        expected = [each for each in inspect.signature(subject).parameters if each != "self"]
        assert re.findall(r"(?m)^\**(\w+)", section) == expected
    X, y = small_table("logistic")
    fitted = kind().fit(X, y + (name == "GammaRegression"))
    assert not [each for each in vars(fitted) if each.endswith("_") and f"\n{each} : " not in kind.__doc__]
