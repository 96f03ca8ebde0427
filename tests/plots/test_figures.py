import pickle
import runpy
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import kl_div
from sklearn.exceptions import ConvergenceWarning

import steepest

AWKWARD = "$x_$ <script>"
BOWL = "x^2 + 10*y^2"
RUNS = {
    "diverged": ("(1 - x)^2 + 100*(y - x^2)^2", [-1.2, 1], "gd", 0.01),
    "diverged at once": ("exp(x^2) + y^2", [3, 1], "gd", 1e6),
    "unbounded": ("y^2 + 3*x", [1, 1]),
    "one variable, partly undefined": ("10*x - log(x)", [0.7]),
    "no steps": ("x^2 + y^2 + z^2", [0, 0, 0]),
    "level": ("0*x + 0*y", [1, 1]),
    "huge": ("1e250*(x^2 + y^2)", [1, 1]),
}


def drawn(figure, label):
    return next(line for ax in figure.axes for line in ax.lines if line.get_label() == label)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RUNS)
def test_awkward_runs_draw(name):
    steepest.minimize(*RUNS[name]).plot(path="run.png", resolution=21)
    with Image.open("run.png") as image:
        assert np.asarray(image).std() > 10
    assert not plt.get_fignums()


@pytest.mark.parametrize(("name", "signature"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")])
def test_formats(valley, name, signature):
    valley.plot("loss", path=Path(name))
    assert Path(name).read_bytes().startswith(signature)
    assert list(Path().iterdir()) == [Path(name)]


def test_a_gif_has_a_frame_for_each_step(valley):
    valley.plot("surface", path="run.gif", resolution=21)
    with Image.open("run.gif") as image:
        assert image.n_frames == valley.nit + 1


@pytest.mark.parametrize("kind", ["contour", "history", "overview"])
def test_a_given_axes_is_drawn_on(valley, kind):
    figure, ax = plt.subplots()
    assert valley.plot(kind, ax=ax) is figure
    expected = valley.history.loss if kind == "history" else valley.history.path[:, 1]
    assert ax.lines[0].get_ydata() == pytest.approx(expected)
    assert len(plt.get_fignums()) == 1


def test_a_surface_takes_the_place_of_a_flat_axes(valley):
    figure, (left, right) = plt.subplots(1, 2)
    place = right.get_subplotspec()
    valley.plot("surface", ax=right, resolution=11)
    assert figure.axes[0] is left
    assert (figure.axes[1].name, figure.axes[1].get_subplotspec()) == ("3d", place)


def test_a_comparison_names_every_method():
    methods = {"_first": "gd", AWKWARD: "adam", "wild": {"method": "gd", "lr": 2}}
    figure = steepest.compare("x^2 + 10*y^2", [3, 1], methods).plot()
    figure.canvas.draw()
    entries = [text.get_text().strip().replace("\\", "").split(":")[0] for text in figure.legends[0].texts]
    assert entries == list(methods)


def test_a_curve_and_its_residuals_with_names_kept_as_text():
    t = np.arange(8.0)
    y = 8 * 0.5**t + 0.1 * (-1) ** t
    result = steepest.fit_curve(f"a * b^`{AWKWARD}`", {AWKWARD: t, "$y$": y}, "$y$", {"a": 1, "b": 1})
    a, b = result.x
    along, fitted = drawn(result.plot("fit"), "fit").get_data()
    assert fitted == pytest.approx(a * b**along)
    assert drawn(result.plot("residuals"), "8 rows").get_ydata() == pytest.approx(y - a * b**t)
    with plt.rc_context({"svg.fonttype": "none"}):
        result.plot("fit", path="fit.svg")
    assert {AWKWARD, "$y$"} <= set(ElementTree.parse("fit.svg").getroot().itertext())


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("model", ["LinearRegression", "SigmoidNeuron"])
def test_a_models_residuals_are_those_of_its_predictions(model, columns):
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(40, columns))).add_prefix("c"), rng.random(40)
    model = getattr(steepest, model)().fit(X, y)
    assert drawn(model.plot(X, y, "residuals"), "40 rows").get_ydata() == pytest.approx(y - model.predict(X))


def test_counts_have_deviance_residuals_that_heed_the_exposure():
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(40, 2)), rng.uniform(1, 50, 40)
    y = rng.poisson(exposure * np.exp(X[:, 0] - 2))
    model = steepest.PoissonRegression().fit(X, y, exposure=exposure)
    mean = model.predict(X, exposure=exposure)
    x, residuals = drawn(model.plot(X, y, "residuals", exposure=exposure), "40 rows").get_data()
    assert x == pytest.approx(mean)
    assert residuals == pytest.approx(np.sign(y - mean) * np.sqrt(2 * kl_div(y, mean)))


def test_a_python_curve_is_smooth_and_has_error_bars_and_a_band():
    t, y, sigma = (
        np.array([0.0, 1, 2, 6, 7]),
        np.array([8.2, 3.9, 2.1, 0.2, 99]),
        np.array([0.3, 0.2, 0.1, 0.1, np.inf]),
    )
    result = steepest.fit_curve(lambda t, a, b: a * b**t, {"t": t, "y": y}, "y", {"a": 5, "b": 0.7}, sigma=sigma)
    figure = result.plot("fit")
    along, fitted = drawn(figure, "fit").get_data()
    inner = (along >= 0) & (along <= 6)
    assert fitted[inner] == pytest.approx(result.predict({"t": along[inner]}), rel=1e-3)
    bars, band = figure.axes[0].collections
    assert [np.ptp(bar[:, 1]) for bar in bars.get_segments()] == pytest.approx(2 * sigma[:4])
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(result.confidence_band({"t": [0]}).upper, rel=1e-3)
    residuals = drawn(result.plot("residuals"), "4 rows").get_ydata()
    assert residuals == pytest.approx(((y - result.predict({"t": t})) / sigma)[:4])


def test_a_curve_that_needs_all_its_rows_is_drawn_through_them():
    data = {"t": np.arange(1.0, 6), "y": [1.1, 3, 6.2, 9.9, 15]}
    result = steepest.fit_curve(lambda t, a: a * np.cumsum(t), data, "y", {"a": 2})
    along, fitted = drawn(result.plot("fit"), "fit").get_data()
    assert fitted == pytest.approx(np.interp(along, data["t"], result.predict(data), np.nan, np.nan), nan_ok=True)


@pytest.mark.parametrize("lift", [0, 5, -5])
@pytest.mark.parametrize("methods", [None, ["gd"], ["gd", "auto"]])
def test_an_unfinished_descent_ends_in_no_cliff(methods, lift):
    arguments, options = (f"{BOWL} + {lift}", [3, 1]), {"lr": 0.04, "max_iter": 40}
    run = steepest.compare(*arguments, methods, **options) if methods else steepest.minimize(*arguments, **options)
    ax = run.plot("loss").axes[0]
    heights = ax.yaxis.get_transform().transform(ax.lines[0].get_ydata())
    assert heights[-2] - heights[-1] <= 1.01 * (heights[-3] - heights[-2])


def test_runs_that_all_diverge_share_a_logarithmic_axis():
    assert steepest.compare(BOWL, [3, 1], ["gd", "momentum"], lr=5).plot("loss").axes[0].get_yscale() == "log"


def test_predictions_that_vanish_do_not_crowd_the_axes_with_ticks():
    X, y = [[0, 1], [0, 2], [1, 1], [1, 2], [1, 3], [0, 3]], [0, 0, 1, 30, 200, 0]
    with pytest.warns(ConvergenceWarning):
        ax = steepest.PoissonRegression().fit(X, y).plot(X, y, "fit").axes[0]
    assert ax.get_xscale() == ax.get_yscale() == "symlog"
    assert max(len(ax.get_xticks()), len(ax.get_yticks())) < 10


def test_an_exact_zero_lies_far_below_the_start():
    losses = steepest.minimize("x^2", [1], "gd", 0.5).plot("loss").axes[0].lines[0].get_ydata()
    assert losses[0] == 1 and 0 < losses[1] < 1e-15


@pytest.mark.parametrize("kind", ["loss", "contour", "overview"])
def test_all_text_lies_within_the_figure(kind):
    methods = [steepest.Momentum(share) for share in (0.5, 0.7, 0.95, 0.99)] + [steepest.Adam(0.8), "gd"]
    methods = {f"{method} {'WIDE ' * 9 * (method == 'gd')}": method for method in methods}
    figure = steepest.compare(BOWL + " + 0*x" * 30, [3, 1], methods, max_iter=30).plot(kind, resolution=9)
    figure.draw_without_rendering()
    boxes = [each.get_window_extent() for each in (*figure.legends, *figure.texts)]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(box.overlaps(ax.get_tightbbox()) for box in boxes for ax in figure.axes)
    assert all(
        label.split()[0] in text.get_text() for label, text in zip(methods, figure.legends[0].texts, strict=True)
    )


def test_a_divergence_marks_its_best_point_and_puts_no_step_on_the_edge():
    figure = steepest.minimize(BOWL, [3, 1], "gd", 0.2).plot("contour", resolution=9)
    assert drawn(figure, "best point").get_xydata().tolist() == [[3, 1]]
    path = figure.axes[0].lines[0]
    assert path.get_ydata()[path.get_markevery()] == pytest.approx([1, -3, 9])


def test_drawing_changes_no_settings(valley):
    before = dict(plt.rcParams)
    valley.plot(path="run.svg", resolution=9)
    valley.report("run.html", resolution=9)
    assert dict(plt.rcParams) == before


def test_several_classes_show_what_each_is_taken_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    y = np.digitize(X[:, 0] + rng.normal(size=90), [-0.5, 0.5])
    model = steepest.LogisticRegression().fit(X, y)
    shares = model.plot(X, y, "fit").axes[0].images[0].get_array()
    assert np.diagonal(shares).tolist() == pytest.approx([np.mean(model.predict(X)[y == k] == k) for k in range(3)])


def test_without_its_objective_a_result_draws_its_history():
    result = steepest.minimize("x^2", [1], "gd", 0.1, callback=lambda _: None, schedule=lambda _: 1.0)
    result = pickle.loads(pickle.dumps(result))
    assert [ax.get_ylabel() for ax in result.plot().axes] == ["loss", "gradient norm"]
    with pytest.raises(steepest.InputError, match=r"model\.plot\(X, y\)"):
        result.plot("surface")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"kind": "pie"}, "kind must be one of"),
        ({"kind": "fit"}, "has no data"),
        ({"kind": "curve"}, "one variable"),
        ({"path": "run.bmp"}, "ends in .png"),
        ({"path": "missing/run.png"}, "folder does not exist"),
        ({"kind": "sweep", "path": "run.gif"}, "nothing moves"),
        ({"xlim": (1, 0)}, "xlim"),
        ({"resolution": 10**6}, "resolution"),
        ({"ax": "left"}, "ax must be"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_bad_options_leave_nothing_behind(valley, options, complaint):
    with pytest.raises(steepest.InputError, match=complaint):
        valley.plot(**options)
    assert not any(Path().iterdir())
    assert not plt.get_fignums()


def test_the_readmes_pictures_are_small(monkeypatch):
    monkeypatch.setattr("sys.argv", ["readme_pictures.py", "images"])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "readme_pictures.py"), run_name="__main__")
    sizes = [file.stat().st_size for file in Path("images").iterdir()]
    assert len(sizes) == 2
    assert max(sizes) < 600_000
