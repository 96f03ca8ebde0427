import pandas as pd
import pytest

FILES = [
    ("tables/adult.data", ["--no-header", "--target", "last"], 32561),
    ("tables/bank.csv", ["--target", "y"], 4521),
    ("tables/bike-day.csv", ["--target", "cnt"], 731),
    ("tables/bike-hour.csv", ["--target", "cnt", "--drop", "casual,registered", "--model", "poisson"], 17379),
    ("tables/binary-cr.csv", ["--target", "admit"], 400),
    ("tables/pima-indians-diabetes.csv", ["--no-header", "--target", "9"], 768),
    ("tables/ryegrass.csv", ["--target", "rootl"], 24),
    ("tables/sao-paulo-traffic.csv", ["--target", "Slowness in traffic (%)"], 135),
    ("tables/titanic.csv", ["--target", "Survived"], 891),
    ("tables/winequality-red.csv", ["--target", "quality"], 1599),
    ("tables/winequality-white.csv", ["--target", "quality", "--model", "logistic"], 4898),
    ("libsvm/heart_scale", [], 270),
]


@pytest.mark.parametrize(("name", "flags", "rows"), FILES, ids=[name for name, *_ in FILES])
def test_each_file_trains_and_predicts(ask, run, shared_data, name, flags, rows):
    assert ask("fit --out m.json", shared_data / name, *flags)["rows"] == rows
    run("predict m.json --out p.csv", shared_data / name)
    assert pd.read_csv("p.csv").prediction.count() == rows


@pytest.mark.parametrize(
    ("training", "test", "accuracy"),
    [
        ("a1a", "a1a.t.gz", 0.84),
        ("agaricus.txt.train", "agaricus.txt.test", 0.99),
        ("text_small_train.dat", "text_small_test.dat", 0.95),
    ],
)
def test_libsvm_models_predict_their_test_files(run, shared_data, training, test, accuracy):
    run("fit --out m.json", shared_data / "libsvm" / training)
    run("predict m.json --out p.csv --keep label", shared_data / "libsvm" / test)
    answer = pd.read_csv("p.csv")
    assert (answer.label == answer.prediction).mean() > accuracy


@pytest.mark.parametrize("name", ["binary.csv", "binary-cr.csv"])
def test_admissions_print_the_published_coefficients(run, shared_data, name):
    printed = run("fit --target admit --categorical rank --alpha 0", shared_data / "tables" / name).stdout.split()
    assert {"-3.989979", "0.002264", "0.804038", "-0.675443", "-1.340204", "-1.551464"} <= set(printed)


def test_ryegrass_gives_the_reference_curve(ask, shared_data):
    command = "fit --target rootl --formula c+(d-c)/(1+(conc/e)^b) --start b=1,c=0,d=8,e=3"
    answer = ask(command, shared_data / "tables" / "ryegrass.csv")
    assert answer["params"] == pytest.approx({"b": 2.982, "c": 0.481, "d": 7.793, "e": 3.058}, abs=1e-3)
    assert list(answer["stderr"]) == list("bcde")
