import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steepest

GREW = "fit plants.csv --target grew --drop buds,pots"
BUDS = "fit plants.csv --target buds --drop grew,pots"


def encoded(plants):
    return pd.get_dummies(plants[["water", "light", "soil"]], drop_first=True, dtype=float)


@pytest.mark.parametrize(
    ("rows", "steps", "w", "b"),
    [
        ("", 1, -1.99450768078436, -1.9922888407847856),
        ("", 1000, 1.7917198301022377, -2.2821180729166732),
        ("1,0.6\n", 10, -1.8149837860041078, -1.7944801424824497),
    ],
)
def test_the_neuron_takes_the_textbook_steps(ask, rows, steps, w, b):
    flags = f"--method gd --lr 1 --reduction sum --tol 0 --max-iter {steps} --start x=-2,intercept=-2"
    answer = ask(f"fit - --target y --model neuron {flags}", stdin="x,y\n0.5,0.2\n2.5,0.9\n" + rows, status=1)
    assert (answer["coefficients"]["x"], answer["intercept"]) == pytest.approx((w, b), abs=1e-12)


@pytest.mark.parametrize(
    ("command", "name", "parameters"),
    [
        (GREW, "LogisticRegression", {}),
        (f"{GREW} --alpha 0.05 --l1-ratio 1", "LogisticRegression", {"C": 0.1, "l1_ratio": 1}),
        (f"{GREW} -C 0.1 --class-weight yes=3", "LogisticRegression", {"C": 0.1, "class_weight": {"yes": 3}}),
        (f"{GREW} --class-weight balanced", "LogisticRegression", {"class_weight": "balanced"}),
        (f"{GREW} --alpha cv --cv 3", "LogisticRegression", {"C": "cv", "cv": 3}),
        (BUDS, "LinearRegression", {}),
        (f"{BUDS} --no-intercept", "LinearRegression", {"fit_intercept": False}),
        (f"{BUDS} --bounds water=:0.5", "LinearRegression", {"bounds": {"water": (None, 0.5)}}),
        (
            f"{BUDS} --alpha 1 --penalty-weights soil=0",
            "LinearRegression",
            {"alpha": 1, "penalty_weights": [1, 1, 0, 0]},
        ),
        (f"{BUDS} --model poisson", "PoissonRegression", {}),
    ],
)
def test_the_command_gives_the_estimators_answer(ask, plants, command, name, parameters):
    estimator = getattr(steepest, name)(**parameters).fit(encoded(plants), plants[command.split()[3]])
    answer = ask(command)
    assert list(answer["coefficients"]) == ["water", "light", "soil=loam", "soil=sand"]
    np.testing.assert_allclose(list(answer["coefficients"].values()), estimator.coef_.ravel(), atol=1e-7)
    assert (answer["alpha"], answer["loss"]) == pytest.approx((estimator.alpha_, estimator.result_.fun))


def test_offsets_and_standard_errors_agree_with_statsmodels(ask, run, plants):
    api = pytest.importorskip("statsmodels.api")
    columns = api.add_constant(encoded(plants))
    expected = api.GLM(plants.buds, columns, api.families.Poisson(), offset=plants.pots).fit(tol=1e-12, cov_type="HC0")
    errors = expected.bse * np.sqrt(expected.nobs / expected.df_resid)  # These counts are overdispersed.
    answer = ask("fit plants.csv --target buds --drop grew --model poisson --offset pots --out m.json")
    np.testing.assert_allclose([answer["intercept_stderr"], *answer["stderr"].values()], errors, rtol=1e-5)
    assert answer["deviance"] == pytest.approx(expected.deviance)
    run("predict m.json plants.csv --out p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, expected.mu, rtol=1e-6)


def test_several_classes_are_given_against_the_first_with_their_errors(ask, run, plants):
    api = pytest.importorskip("statsmodels.api")
    expected = api.MNLogit(plants.soil, api.add_constant(plants[["water"]])).fit(disp=0)
    command = "fit plants.csv --target soil --features water"
    answer = ask(f"{command} --alpha 0")
    np.testing.assert_allclose(
        list(answer["coefficients"]["water"].values()), [0, *expected.params.loc["water"]], atol=1e-7
    )
    np.testing.assert_allclose(list(answer["stderr"]["water"].values()), [0, *expected.bse.loc["water"]], atol=1e-7)
    assert "clay: water" in run(command).stdout


def test_weights_give_the_fit_of_repeated_rows(ask, plants):
    plants.loc[plants.index.repeat(plants.pots)].to_csv("repeated.csv", index=False)
    weighted = ask("fit plants.csv --target grew --drop buds --weight pots")
    assert weighted["coefficients"] == pytest.approx(ask(GREW.replace("plants", "repeated"))["coefficients"])


def test_a_holdout_is_measured_apart(ask, plants):
    answer = ask(f"{GREW} --holdout 0.25")
    assert (answer["rows"], answer["holdout"]["rows"]) == (150, 50)
    assert answer["holdout"]["log_loss"] != answer["log_loss"]
    assert answer["stderr"] is None


def test_batches_are_reachable(ask, plants):
    answer = ask(f"{GREW} --method adam --batch-size 32 --seed 3")
    assert answer["loss"] == pytest.approx(ask(GREW)["loss"], rel=2e-3)


def test_gzipped_standard_input(ask, plants):
    piped = ask(GREW.replace("plants.csv", "-"), stdin=gzip.compress(Path("plants.csv").read_bytes()))
    assert piped["coefficients"] == ask(GREW)["coefficients"]


def test_a_curve_is_fitted_saved_and_predicted(ask, run):
    Path("d.csv").write_text("Time (h);Mass left\n0;8\n1;4\n;3\n2;2\n4;0,5\n")
    answer = ask("fit d.csv --target mass_left --start a=1,b=1 --out m.json --formula", "a * b^`time (h)`")
    assert (answer["params"], answer["rows"]) == (pytest.approx({"a": 8, "b": 0.5}), 4)
    run("predict m.json d.csv --out p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv").prediction, [8, 4, np.nan, 2, 0.5])


def test_a_curves_errors_loss_and_fixed_parameters(ask, run):
    Path("d.csv").write_text("x,y,err\n1,3,0.5\n2,5,0.5\n3,7,\n4,9,0.5\n5,90,0.5\n6,13,0.5\n")
    command, formula = "fit d.csv --target y --start a=1,b=1 --fixed a", "where(x <= 0, 0, a + b*x)"
    answer = ask(f"{command} --sigma err --absolute-sigma --formula", formula)
    assert answer["stderr"] == pytest.approx({"a": 0, "b": 0.5 / 82**0.5})
    assert ask(f"{command} --loss cauchy --out m.json --formula", formula)["params"]["b"] == pytest.approx(2)
    run("predict m.json d.csv --out p.csv")
    assert pd.read_csv("p.csv").prediction[4] == pytest.approx(11)
    assert "needs --formula" in run("fit d.csv --target y --sigma 1", status=2).stderr


def test_a_formula_may_name_its_target(ask, plants):
    answer = ask("fit plants.csv --target buds --start a=1 --formula", "Buds = a*light")
    assert answer["params"]["a"] == pytest.approx(plants.buds @ plants.light / (plants.light @ plants.light))


def test_an_empty_name_is_not_the_current_folder(run, plants):
    assert "name is empty" in run("fit --target grew", "", status=2).stderr


def test_names_and_labels_stay_text_in_the_terminal(run):
    Path("d.csv").write_text("[red]x[/red] :smile:,\x1b[2Jk,y\n1,\x1b]0;a\x07,1\n2,b,2\n4,b,2.5\n3,b,7\n")
    printed = run("fit d.csv --target y").stdout
    assert "[red]x[/red] :smile:" in printed
    assert "\x1b" not in printed + run("fit d.csv --target z", status=2).stderr


def test_a_diverged_run_does_not_replace_a_model(run, plants):
    Path("m.json").write_text("old")
    assert "m.diverged.json" in run(f"{BUDS} --lr 10 --out m.json", status=1).stdout
    assert Path("m.json").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nowhere.csv --target y", "cannot read nowhere.csv"),
        ("fit plants.csv", "pass --target"),
        (f"{GREW} --out ./plants.csv", "never overwrites"),
        (f"{GREW} --out link.csv", "never overwrites"),
        (f"{GREW} --out absent/m.json", "folder does not exist"),
        (f"{GREW} --features grew,water", "is the target"),
        (f"{GREW} --categorical wter", "Did you mean 'water'"),
        (f"{GREW} --alpha -1", "--alpha must be"),
        (f"{GREW} --model linear", "'grew' holds text ('no', 'yes')"),
        (f"{GREW} --out predictions.csv", "is named as a table"),
        (f"{GREW} --max-iter -1", "Error: --max-iter must be"),
        ("fit plants.csv --target buds --formula a --start a=1", "uses no column"),
        (f"{GREW} --seed -1", "Error: --seed must be"),
        (f"{GREW} --method lbfgs --batch-size 5", "Error: --batch-size cannot"),
        ("minimize x+y --start x=1", "Error: --start has no value for 'y'"),
        (f"{GREW} --weight water", "cannot be negative"),
        (f"{GREW} --start wind=1", "no feature 'wind'"),
        (f"{GREW} --encoding klingon", "--encoding"),
        (f"{BUDS} --model neuron", "from 0 to 1"),
        (f"{BUDS} --formula a*water --start a=1", "--drop is for models"),
        ("fit plants.csv --target buds --formula a*wind --start a=1", "'wind', which is neither"),
    ],
)
def test_a_mistake_is_status_2_with_its_cause(run, plants, command, message):
    Path("link.csv").symlink_to("plants.csv")
    assert message in run(command, status=2).stderr
