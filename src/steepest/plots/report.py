"""`report`: one page that holds everything it needs, and asks the network for nothing."""

import base64
import io
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.files.paths import check_output
from steepest.files.quality import describe_quality, measure
from steepest.functions.compare import Comparison
from steepest.functions.curves.objective import CurveObjective
from steepest.output import write_atomically
from steepest.plots import markup
from steepest.plots.charts import charts
from steepest.plots.figure import compose
from steepest.plots.kinds import FileName, check_report_name
from steepest.plots.markup import escape
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import frames, loss_series
from steepest.plots.style import line_colours
from steepest.rows.families import GAUSSIAN

MOST_FRAMES = 200
MOST_COEFFICIENTS = 500
# In inches: small enough that the labels can be read at a phone's width.
FIT_SIZE = 4.2, 3.5


def report(
    subject: Result | Comparison,
    path: FileName,
    summary: Summary | None = None,
    notes: Sequence[str] = (),
    quality: Sequence[str] | None = None,
    **options: Any,
) -> Path:
    """A fit may come with its own `summary`, `notes` on what was read and done, and lines on its `quality`."""
    check_report_name(path)
    check_output(os.fspath(path), [])
    with np.errstate(all="ignore"):
        scene = Scene.of(subject, **options)
        page = _page(scene, summary, notes, _training_quality(scene) if quality is None else quality)
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))
    return Path(path)


def _page(scene: Scene, summary: Summary | None, notes: Sequence[str], quality: Sequence[str]) -> str:
    folder, drawn = files("steepest.plots"), charts(scene)
    content = {
        "charts": {name: vars(chart) for name, chart in drawn.items()},
        "stepName": scene.step_name,
        "frames": frames(max(run.nit for run in scene.runs.values()), MOST_FRAMES),
    }
    boxes = {name: f'<div class="chart" id="{name}"></div>' for name in drawn}
    histories = boxes.pop("loss") + boxes.pop("gradient")
    return Template((folder / "report.html").read_text("utf-8")).substitute(
        title=escape(shorten(scene.title, 300)),
        outcome=escape(scene.outcome),
        verdict=_verdicts(scene),
        quality=markup.paragraphs(quality),
        notes=markup.paragraphs([*notes, *scene.remarks]),
        legend=_legend(scene),
        landscape="".join(boxes.values()),
        caveats=escape(" ".join(scene.caveats)) if boxes else "",
        histories=histories,
        fit=_fit(scene) if scene.has_data else "",
        tables=_tables(scene, summary),
        plotly=get_plotlyjs(),
        # Plotly's encoder writes < and / as escapes, so no name can end the script.
        content=to_json_plotly(content, engine="json"),
        script=(folder / "report.js").read_text("utf-8"),
    )


def _training_quality(scene: Scene) -> list[str]:
    """The figures that `steepest fit` prints, over all the rows."""
    if not scene.has_data:
        return []
    objective, x = scene.objective, scene.result.flat_x
    if scene.model is not None:
        from steepest.linear.landscape import score_rows

        problem = scene.model.problem
        y, weights, scores, _ = score_rows(scene.model, x, problem.totals.counted)
        return describe_quality({"training": {"rows": len(y), **measure(problem.family, scores, y, weights)}}, x.size)
    assert isinstance(objective, CurveObjective)
    rows = objective.rows
    predicted, y = map(rows.with_weight, (objective.problem.model.values(x, rows.columns, len(rows)), rows.target))
    weights = np.ones(len(y)) if rows.root_weights is None else rows.with_weight(rows.root_weights) ** 2
    return describe_quality({"training": {"rows": len(y), **measure(GAUSSIAN, predicted[:, None], y, weights)}}, None)


def _verdicts(scene: Scene) -> str:
    if not isinstance(scene.subject, Comparison):
        return markup.verdict_html(scene.result.diagnosis)
    each = (f"<h3>{escape(name)}</h3>{markup.verdict_html(run.diagnosis)}" for name, run in scene.runs.items())
    details = f"<details><summary>Each verdict, with advice</summary>{''.join(each)}</details>"
    return markup.comparison_html(scene.subject) + details


def _legend(scene: Scene) -> str:
    """A box to tick for each line."""
    if not (scene.is_comparison or scene.is_training):
        return ""
    return "".join(
        f'<label><input type="checkbox" checked><i style="background:{colour}"></i>'
        f"{escape(scene.label(name) if scene.is_comparison else name)}</label>"
        for name, colour in line_colours(scene, loss_series(scene)).items()
    )


def _fit(scene: Scene) -> str:
    images = []
    for kind, description in ("fit", "The data with the fit"), ("residuals", "The residuals"):
        compose(scene, [[kind]], "", size=FIT_SIZE)[0].savefig(image := io.BytesIO(), format="svg", dpi=200)
        source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
        images.append(f'<img alt="{description}" src="{source}">')
    return f'<h2>Fit and residuals</h2><div class="charts">{"".join(images)}</div>'


def _tables(scene: Scene, summary: Summary | None) -> str:
    result = scene.result
    if scene.is_training:
        return "<h2>Epochs</h2>" + markup.epochs_html(result.history, MOST_COEFFICIENTS)
    name = next(escape(name) for name, run in scene.runs.items() if run is result) if scene.is_comparison else "it"
    if markup.went_back(result):
        at_start = np.array_equal(result.flat_x, result.history.path[0])
        heading = f"The best point that {name} reached" + ", which is the start" * at_start
    else:
        heading = "Coefficients" if scene.has_data else f"Where {name} ended"
    estimates = markup.summary_html(summary or markup.estimates(result), MOST_COEFFICIENTS)
    diagnosis = f'<section id="diagnosis">{markup.measures_html(result.diagnosis)}</section>'
    return f'<h2>{heading}</h2><section id="estimates">{estimates}</section><h2>Diagnosis</h2>{diagnosis}'
