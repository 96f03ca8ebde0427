import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import steepest


@pytest.fixture
def model(run, plants):
    run("fit plants.csv --target grew --drop buds,pots --out m.json")
    return steepest.load("m.json")


def predicted(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"prediction": str})


def test_columns_are_matched_by_name_in_any_order_and_case(run, plants, model):
    columns = pd.get_dummies(plants[["water", "light", "soil"]], drop_first=True, dtype=float)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(columns, plants.grew)
    plants[["soil", "pots", "light", "water"]].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    answer = predicted(run("predict m.json new.csv --keep pots"))
    assert list(answer) == ["POTS", "prediction", "probability_no", "probability_yes"]
    assert answer.prediction.tolist() == expected.predict(columns).tolist() == model.predict(plants).tolist()
    np.testing.assert_allclose(answer.iloc[:, 2:], expected.predict_proba(columns), atol=1e-8)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.parquet"])
def test_each_output_format_holds_every_digit(run, plants, model, name):
    run(f"predict m.json plants.csv --out {name}")
    if name.endswith("parquet"):
        answer = pd.read_parquet(name)
    else:
        answer = pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    np.testing.assert_allclose(answer.probability_yes, model.predict_proba(plants)[:, 1], rtol=1e-13)


def test_every_row_is_answered_and_what_was_unseen_is_counted(run, model):
    result = run("predict m.json -", stdin="water,light,soil\n1,5,peat\n,,\n1,5,peat\n1,5,clay\n")
    assert len(predicted(result)) == 4
    assert "3 rows with an unseen category ('peat', '')" in result.stderr


def test_a_missing_column_is_named_and_the_old_output_stays(run, model):
    Path("p.csv").write_text("old")
    assert "no column 'light'" in run("predict m.json - --out p.csv", stdin="water,soil\n1,clay\n", status=2).stderr
    assert Path("p.csv").read_text() == "old"
    assert "never overwrites" in run("predict m.json plants.csv --out m.json", status=2).stderr


def test_a_row_of_totals_is_refused_before_anything_is_written(run, plants, model):
    with Path("plants.csv").open("a") as file:
        file.write(f"{plants.water.sum()},{plants.light.sum()},Total,,,\n")
    refusal = run("predict m.json plants.csv", status=2)
    assert (refusal.stdout, "--skip-lines 202" in refusal.stderr) == ("", True)
    assert len(predicted(run("predict m.json plants.csv --skip-lines 202"))) == 200


def test_text_does_not_become_a_spreadsheet_formula(run):
    Path("d.csv").write_text('x,=note,y\n1,"=HYPERLINK(""a"")",@b\n2,-3.5,+1\n1,007,@b\n3,-A1,+1\n')
    run("fit d.csv --target y --features x --model logistic --out m.json")
    answer = predicted(run("predict m.json d.csv --keep =note"))
    assert answer["'=note"].tolist() == ['\'=HYPERLINK("a")', "-3.5", "007", "'-A1"]
    assert set(answer.prediction) == {"'@b", "+1"}


@pytest.mark.parametrize("new", ["7,1,b\n1,5,a\n", "1,b\n5,a\n", "c3,c2\nb,1\na,5\n"])
def test_a_model_from_a_file_with_no_header_needs_no_flag_to_predict(run, new):
    Path("d.csv").write_text("2,1,a\n4,2,a\n7,3,b\n9,4,b\n")
    run("fit d.csv --no-header --target 1 --out m.json")
    assert predicted(run("predict m.json -", stdin=new)).prediction.astype(float).tolist() == pytest.approx([3, 10])


def test_the_training_files_thousands_mark_is_remembered(run):
    Path("d.csv").write_text("x;y\n1.000;1\n2.000;2\n4.000,0;4\n")
    run("fit d.csv --target y --thousands . --out m.json")
    assert float(predicted(run("predict m.json -", stdin="x\n3.000\n")).prediction[0]) == pytest.approx(3)


@pytest.mark.parametrize("training", ["0:1", "3:1", "99999999:1"])
def test_libsvm_columns_keep_the_training_files_base_and_width(run, training):
    Path("d.txt").write_text(f"0\n10 {training}\n100 1:1\n1000 2:1\n")
    run("fit d.txt --out m.json")
    result = run("predict m.json -", stdin="1 1:5 2:7\n1:5 2:7 9:1\n")
    assert predicted(result).prediction.astype(float).tolist() == pytest.approx([100 * 5 + 1000 * 7] * 2)
    assert "1 value at unseen indices" in result.stderr


def test_one_column_keeps_its_decimal_commas_and_its_gaps(run):
    Path("d.csv").write_text("x;y\n0,5;1\n1,5;3\n4;8\n")
    run("fit d.csv --target y --out m.json")
    answer = predicted(run("predict m.json -", stdin="x\n2,5\n\n3\n\n"))
    assert answer.prediction.astype(float).tolist() == pytest.approx([5, 4, 6])
