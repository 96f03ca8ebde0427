import html
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import steepest

AWKWARD = "$x$ </script><script>window.broken=1</script>&"
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards checks that it logged no error and fetched nothing."""
    pages, faults = [], []

    def open_report(path, width=1000):
        phone = {"has_touch": True, "is_mobile": True} if width < 600 else {}
        pages.append(page := browser.new_page(offline=True, viewport={"width": width, "height": 700}, **phone))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_report
    for page in pages:
        page.close()
    assert not faults


def marks(page, chart, symbol):
    """Where a symbol stands. It is an annotation, which is drawn over the chart and so cannot be hidden."""
    found = page.evaluate(f"({chart}.layout.scene ?? {chart}.layout).annotations ?? []")
    return [(mark["x"], mark["y"]) for mark in found if mark["text"] == symbol]


def test_the_surface_turns_and_the_run_plays(visit):
    X, y = pd.DataFrame({AWKWARD: [0.5, 1, 2.5]}), [0.2, 0.6, 0.9]
    model = steepest.SigmoidNeuron().fit(X, y)
    page, path = visit(model.report("run.html", X, y)), model.result_.history.path

    def head():
        return marks(page, "surface", "●")[0]

    def eye():
        return page.evaluate("Object.values(surface._fullLayout.scene._scene.getCamera().eye)")

    assert "minimum" in page.inner_text("#verdict")
    assert AWKWARD in page.inner_text("#estimates")
    assert page.text_content("#contour .xtitle").startswith(f"w ({AWKWARD[:30]}")
    assert page.evaluate("window.broken") is None

    first_eye, box = eye(), page.locator("#surface").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 320, box["y"] + 200, steps=2)
    page.mouse.up()
    page.wait_for_timeout(300)
    turned = eye()
    assert turned != pytest.approx(first_eye, abs=0.1)

    page.fill("#step", "0")
    assert head() == pytest.approx(path[0])
    page.click("#forward")
    assert (page.inner_text("#frame"), head()) == ("iteration 1", pytest.approx(path[1]))
    page.fill("#step", str(len(path) - 2))
    page.click("#back")
    assert head() == pytest.approx(path[-3])
    page.click("#play")
    page.wait_for_selector(f"#frame:text-is('iteration {len(path) - 1}')")
    assert head() == pytest.approx(path[-1])
    assert eye() == pytest.approx(turned, abs=0.05)


def test_a_comparison_starts_at_iteration_0_and_hides_methods(visit):
    methods = {AWKWARD: "auto", "wild": {"method": "gd", "lr": 5}, "slow": {"method": "gd", "lr": 0.01}, "free": "adam"}
    comparison = steepest.compare("x^2 - log(x + 1)", [3], methods)
    page = visit(comparison.report("comparison.html"))
    text = page.inner_text("body")
    assert all(words in text for words in (f"First to a minimum: {AWKWARD}", "diverged", "lr 0.01", "scaled"))
    assert AWKWARD in page.inner_text("#legend")
    assert page.locator("#loss .xtick").all_text_contents()[:3] == ["0", "1", "10"]
    page.fill("#step", "0")
    assert page.locator("#loss .annotation:visible").count() == 4
    traces = page.locator("#loss .trace").count()
    page.uncheck("#legend input >> nth=2")
    assert page.locator("#loss .trace").count() == traces * 3 / 4
    assert len(marks(page, "curve", "●")) == 3
    assert page.evaluate("window.broken") is None


def test_a_diverged_curve_on_a_phone(visit):
    data = {"t": [-1, 0, 1, 2], "y": [-1.1, 0.1, 0.9, 2.1]}
    result = steepest.fit_curve("a*t", data, "y", {"a": 3}, method="gd", lr=2)
    page = visit(result.report("run.html"), width=360)
    assert "The best point that it reached, which is the start" in page.inner_text("body")
    assert marks(page, "curve", "●") == [] and len(marks(page, "curve", "✕")) == 1

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#step").bounding_box()["width"] > 300
    assert page.evaluate("[...document.images].every(image => image.width > 0.8 * image.naturalWidth)")

    def swipe_scrolls():
        page.evaluate("scrollTo(0, curve.offsetTop - 300)")
        before, touch = page.evaluate("scrollY"), page.context.new_cdp_session(page)
        for kind, y in ("touchStart", 480), ("touchMove", 420), ("touchMove", 340), ("touchEnd", None):
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}] if y else []})
        page.wait_for_timeout(200)
        return page.evaluate("scrollY") > before

    page.check("#gestures input")
    assert not swipe_scrolls()
    page.uncheck("#gestures input")
    assert swipe_scrolls()


def test_a_report_gives_the_quality_of_a_fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=50), "soil": rng.choice(["clay", "sand"], 50)})
    y = X["x"] + rng.normal(size=50)
    model = steepest.Ridge().fit(X, y)
    page = model.report("run.html", X, y).read_text("utf-8")
    squares = np.mean((y - model.predict(X)) ** 2)
    assert f"On 50 training rows: mean squared error {squares:.6g}, R² {1 - squares / np.var(y):.6g}" in page
    assert "'soil': " in html.unescape(page) and "Model: Ridge()" in page


def test_a_pickled_curve_still_has_a_report():
    result = steepest.fit_curve("a*t", {"t": [1, 2, 3], "y": [2, 4.1, 6]}, "y", {"a": 1})
    assert "std. error" in pickle.loads(pickle.dumps(result)).report("run.html").read_text("utf-8")


def test_notebooks_show_tables_in_which_names_stay_text():
    data = {"t": [0, 1, 2, 3], "y": [8.1, 4.0, 2.1, 1.0]}
    curve = steepest.fit_curve(f"`{AWKWARD}` * b^t", data, "y", {AWKWARD: 1, "b": 1})
    race = steepest.compare("x^2", [1], {AWKWARD: "gd"})
    for shown in curve, curve.summary(), race:
        assert AWKWARD in ElementTree.fromstring(shown._repr_html_()).itertext()
    assert "saddle" in ElementTree.fromstring(steepest.diagnose("x^2 - y^2", [0, 0])._repr_html_()).itertext()


def test_a_notebook_shows_only_the_largest_of_many_variables():
    goal = np.arange(1000.0)
    result = steepest.minimize(lambda x: ((x - goal) @ (x - goal), 2 * (x - goal)), np.zeros(1000), jac=True)
    assert "x[999]" in result._repr_html_()
    assert "The 30 largest of 1,000" in result._repr_html_()
