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
    page, faults = browser.new_page(offline=True, viewport={"width": 1000, "height": 700}), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def open_report(path):
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("body.ready")
        return page

    yield open_report
    page.close()
    assert not faults


def test_the_surface_turns_and_the_run_plays(visit):
    X, y = pd.DataFrame({AWKWARD: [0.5, 1, 2.5]}), [0.2, 0.6, 0.9]
    model = steepest.SigmoidNeuron().fit(X, y)
    page, path = visit(model.report("run.html", X, y)), model.result_.history.path

    def head():
        return page.evaluate("['x', 'y'].map(axis => surface.data.at(-1)[axis][0])")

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
    assert (page.inner_text("#moment"), head()) == ("iteration 1", pytest.approx(path[1]))
    page.fill("#step", str(len(path) - 2))
    page.click("#back")
    assert head() == pytest.approx(path[-3])
    page.click("#play")
    page.wait_for_selector(f"#moment:text-is('iteration {len(path) - 1}')")
    assert head() == pytest.approx(path[-1])
    assert eye() == pytest.approx(turned, abs=0.05)


def test_a_race_with_a_divergence_and_an_undefined_part(visit):
    race = steepest.compare("x^2 - log(x + 1)", [3], {AWKWARD: "auto", "wild": {"method": "gd", "lr": 5}})
    page = visit(race.report("race.html"))
    page.click("#back")
    assert AWKWARD in page.inner_text("#key")
    assert "diverged" in page.inner_text("#verdict")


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
