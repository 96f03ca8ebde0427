import json
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steepest
from steepest.encoding.columns import Categorical, Encoding, Numeric
from steepest.errors import InputError
from steepest.files.indexed import IndexedEncoding
from steepest.files.model import Reading, SavedModel
from steepest.files.notation import Notation
from steepest.rows.families import family_named

VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = Path(__file__).parent / "version_2"
CHARACTERS = 'ab1 "\\\n\0\x1b\u2028é日😀'
EXTREMES = [0.0, -0.0, 5e-324, -1.7976931348623157e308, 2.0**53 + 2]


def test_version_1_named_columns():
    model = steepest.load(VERSION_1 / "logistic.json")
    rows = {"soil": ["clay", "sand", None, "peat"], "Water": [2.0, None, 1.0, 0.0], "shade": [0, 0, 1, 0]}
    with pytest.warns(UserWarning, match="1 row with an unseen category"):
        chances = model.predict_proba(rows)[:, 1]
    # The intercept, water, its flag, soil, and the offset; peat gets the mean effect of soil.
    scores = [-1 + 0.5 * 2, -1 + 0.5 * 3 + 0.25 + 2, -1 + 0.5 - 4 + 1, -1 + (0.5 * 2 - 0.125 * 4)]
    np.testing.assert_allclose(chances, 1 / (1 + np.exp(-np.array(scores))))
    assert model.classes_.tolist() == ["no", "yes"]


def test_version_1_indices_and_curve():
    model = steepest.load(VERSION_1 / "libsvm.json")
    assert model.predict(sparse.csr_array([[5.0, 7.0], [0.0, 0.0]])).tolist() == [1, 3]
    predictions = steepest.load(VERSION_1 / "curve.json").predict({"t": [0, 2, None]})
    np.testing.assert_array_equal(predictions, [8, 2, np.nan])


def text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(6)))


def finite(rng):
    return rng.choice([*EXTREMES, *(rng.gauss() * 10.0 ** rng.randint(-300, 300) for _ in range(10))])


def different(rng, draw, count):
    values = {}
    while len(values) < count:
        values[draw(rng)] = None
    return tuple(values)


def random_column(rng, name):
    flagged, merge_case = rng.choices([False, True], k=2)
    if rng.random() < 0.5:
        return Numeric(name, rng.choice([None, finite(rng)]), flagged)
    levels = different(rng, text, rng.randint(2, 4))
    return Categorical(name, levels, tuple(rng.random() for _ in range(len(levels) - 1 + flagged)), flagged, merge_case)


def random_model(rng):
    names = different(rng, text, rng.randrange(4))
    encoding = Encoding(tuple(random_column(rng, name) for name in names)) if names else IndexedEncoding(1, 3)
    kind, classes = rng.choice(["logistic", "linear", "poisson", "neuron"]), ()
    if kind == "logistic":
        label = rng.choice([text, finite, lambda rng: rng.randint(-(2**63), 2**63)])
        classes = different(rng, label, rng.randint(2, 4))
    rows = len(classes) if len(classes) > 2 else 1
    numbers = np.array([[finite(rng) for _ in range(encoding.width + 1)] for _ in range(rows)])
    reading = Reading(Notation(rng.choice([None, ","]), None, (text(rng),)), names)
    target = text(rng)
    offset = {role: rng.choice([None, text(rng)]) for role in rng.sample(["offset", "exposure"], rng.randrange(3))}
    labels = tuple(map(str, classes))
    return SavedModel(
        family_named(kind, len(classes)),
        encoding,
        numbers[:, 1:],
        numbers[:, 0],
        classes,
        labels,
        target,
        offset,
        reading,
    )


@pytest.mark.parametrize("seed", range(100))
def test_a_round_trip_changes_no_bit(tmp_path_factory, seed):
    model = random_model(random.Random(seed))
    steepest.save(model, path := tmp_path_factory.getbasetemp() / "model.json")
    loaded = steepest.load(path)
    for name in ("model", "encoding", "classes", "labels", "target", "offsets", "reading"):
        assert getattr(loaded, name) == getattr(model, name)
    assert (loaded.coef.tobytes(), loaded.intercept.tobytes()) == (model.coef.tobytes(), model.intercept.tobytes())


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path, *(place for key, child in children for place in places(child, (*path, key)))]


@pytest.mark.parametrize("path", sorted([*VERSION_1.iterdir(), *VERSION_2.iterdir()]), ids=lambda path: path.name)
def test_any_damaged_field_is_refused(tmp_path, path):
    text, name = path.read_text(), path.name
    for *parents, key in places(json.loads(text))[1:]:
        for damage in ({"a": []}, [[None]], float("nan"), 10**400):
            holder = content = json.loads(text)
            for parent in parents:
                holder = holder[parent]
            holder[key] = damage
            (tmp_path / name).write_text(json.dumps(content))
            with pytest.raises(InputError, match=r"damaged|not a steepest model|newer"):
                steepest.load(tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "newer steepest"),
        ("]]\n}", "", "not valid JSON"),
        ("0.5, 0.25, ", "0.5, ", "do not match"),
    ],
)
def test_a_newer_or_cut_file_says_so(tmp_path, old, new, message):
    (tmp_path / "m.json").write_text((VERSION_1 / "logistic.json").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        steepest.load(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("name", "y"),
    [
        ("LogisticRegression", ["b", "a", "c"] * 10),
        ("LogisticRegression", [True, False, False] * 10),
        ("LinearRegression", [0.5, 2, -1] * 10),
        ("PoissonRegression", [0, 2, 5] * 10),
        ("SigmoidNeuron", [0.2, 0.4, 0.9] * 10),
    ],
)
def test_a_saved_estimator_predicts_as_it_did(tmp_path, name, y):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["u", "v"])
    frame["w"] = frame.u * frame.v > 0
    estimator = getattr(steepest, name)().fit(frame, y)
    steepest.save(estimator, tmp_path / "m.json")
    loaded = steepest.load(tmp_path / "m.json")
    np.testing.assert_array_equal(loaded.coef_, estimator.coef_)
    array = frame.to_numpy(float)
    for data in (frame[["v", "w", "u"]], array, frame.to_dict("list"), sparse.csr_array(array)):
        assert loaded.predict(data).tolist() == pytest.approx(estimator.predict(frame).tolist())
        if name == "LogisticRegression":
            np.testing.assert_allclose(loaded.predict_proba(data), estimator.predict_proba(frame))
    with pytest.raises(InputError, match="no column 'v'"):
        loaded.predict(frame[["u"]])
    with pytest.raises(InputError, match="'v' is missing"):
        loaded.predict([[1.0, np.nan, 0.0]])


def test_a_polars_frame_predicts_as_a_dict_does():
    polars = pytest.importorskip("polars")
    model, rows = (
        steepest.load(VERSION_1 / "logistic.json"),
        {"soil": ["sand", None], "water": [None, 1], "shade": [0, 1]},
    )
    frame = polars.DataFrame(rows, schema_overrides={"soil": polars.Categorical})
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(rows))


def test_a_saved_curve_predicts_as_it_did(tmp_path):
    data = {"t": [0, 1, 2, 3], "y": [8.1, 4.0, 1.9, 1.0]}
    result = steepest.fit_curve("a * b^t", data, target="y", start={"a": 1, "b": 1})
    steepest.save(result, tmp_path / "m.json")
    np.testing.assert_array_equal(steepest.load(tmp_path / "m.json").predict(data), result.predict(data))


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        steepest.save(steepest.load(VERSION_1 / "curve.json"), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_only_a_fitted_model_is_saved(tmp_path):
    with pytest.raises(InputError, match="not fitted"):
        steepest.save(steepest.LinearRegression(), tmp_path / "m.json")


def test_version_2_levels_dates_and_exposure():
    model = steepest.load(VERSION_2 / "tweedie.json")
    rows = [
        {"job": "cook", "start": "1970-01-11", "years": 2},
        {"job": "NA", "start": None, "years": 1},
        {"job": "pilot", "start": "1970-01-01", "years": 1},
        {"start": "1970-01-01T12:00+00:00", "years": 0.5},
    ]
    scores = np.array([-1 + 10 * 0.125, -1 + 0.5 + 4 * 0.125 + 3, -1 + 1, -1 + 2 + 0.5 * 0.125])
    np.testing.assert_allclose(model.predict(rows), np.exp(scores) * [2, 1, 1, 0.5])
    np.testing.assert_allclose(model.predict(rows[:2], exposure=1), np.exp(scores[:2]))
    np.testing.assert_allclose(
        np.log(model.predict_interval(rows[1:2])), scores[1] + np.array([[-0.98, 0.98]]), atol=1e-4
    )
    assert model.family.power == 1.25


@pytest.mark.parametrize("name", ["logistic.json", "libsvm.json", "curve.json"])
def test_version_1_is_saved_again_as_the_same_model(tmp_path, name):
    old = steepest.load(VERSION_1 / name)
    steepest.save(old, tmp_path / name)
    assert json.loads((tmp_path / name).read_text())["version"] == 2
    rows = [[5.0, 7.0]] if name == "libsvm.json" else {"soil": ["sand"], "water": ["dry"], "shade": [1], "t": [2]}
    predict = "predict" if name == "curve.json" else "predict_proba"
    np.testing.assert_array_equal(getattr(steepest.load(tmp_path / name), predict)(rows), getattr(old, predict)(rows))


@pytest.mark.parametrize(
    ("model", "several"),
    [
        (steepest.GammaRegression(missing="fill"), False),
        (steepest.TweedieRegression(power=1.7, missing="drop"), False),
        (steepest.BinomialRegression(missing="fill"), False),
        (steepest.Ridge(missing="fill"), True),
    ],
    ids=["gamma", "tweedie", "binomial", "several targets"],
)
def test_a_saved_encoding_predicts_from_raw_frames_and_records(tmp_path, model, several):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": rng.choice(["NA", "01", "1", " 1", None], 80), "x": rng.normal(size=80)})
    frame["band"], frame["day"] = pd.cut(rng.random(80), 3), pd.to_datetime(rng.integers(99, size=80), unit="D")
    frame.loc[:3, "x"] = None
    expected = model.fit(frame, rng.random((80, 2) if several else 80)).predict(frame)
    steepest.save(model, tmp_path / "m.json")
    loaded = steepest.load(tmp_path / "m.json")
    assert (loaded.family.parameters, loaded.coef_.tolist()) == (model.family_.parameters, model.coef_.tolist())
    for data in (frame, frame.to_dict("records"), frame.to_numpy()):
        np.testing.assert_allclose(loaded.predict(data), expected, rtol=1e-13)


def test_a_frame_with_numbered_columns_predicts_after_loading(tmp_path):
    frame = pd.DataFrame([[0.0, 1.0], [1.0, 0.0], [2.0, 5.0]])
    steepest.save(steepest.LinearRegression().fit(frame, [1, 2, 9]), tmp_path / "m.json")
    assert steepest.load(tmp_path / "m.json").predict(frame) == pytest.approx([1, 2, 9])


def test_a_column_does_not_stand_in_for_its_namesake_in_another_case(tmp_path):
    model = steepest.LinearRegression().fit(pd.DataFrame({"t": [0, 1, 2], "T": [1, 0, 5]}), [1, 2, 9])
    steepest.save(model, tmp_path / "m.json")
    for each in (model, steepest.load(tmp_path / "m.json")):
        assert each.predict({"T": [5], "t": [2]}) == pytest.approx([9])
        with pytest.raises(InputError, match="no column 't'"):
            each.predict({"T": [5]})
