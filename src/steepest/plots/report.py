"""`report`: one page that holds everything it needs, and asks the network for nothing."""

import base64
import io
import os
from html import escape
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
from steepest.functions.compare import Comparison
from steepest.output import write_atomically
from steepest.plots import markup
from steepest.plots.charts import charts
from steepest.plots.figure import compose
from steepest.plots.kinds import FileName, check_report_name
from steepest.plots.scene import Scene, shorten
from steepest.plots.series import loss_series, moments
from steepest.plots.style import line_colours

MOST_MOMENTS = 200
MOST_COEFFICIENTS = 500


def report(subject: Result | Comparison, path: FileName, summary: Summary | None = None, **options: Any) -> Path:
    check_report_name(path)
    check_output(os.fspath(path), [])
    with np.errstate(all="ignore"):
        scene = Scene.of(subject, **options)
        page = _page(scene, summary)
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))
    return Path(path)


def _page(scene: Scene, summary: Summary | None) -> str:
    folder, drawn, result = files("steepest.plots"), charts(scene), scene.result
    content = {
        "charts": {name: vars(chart) for name, chart in drawn.items()},
        "stepName": scene.step_name,
        "moments": moments(max(run.nit for run in scene.runs.values()), MOST_MOMENTS),
    }
    boxes = {name: f'<div class="chart" id="{name}"></div>' for name in drawn}
    curves = boxes.pop("loss") + boxes.pop("gradient")
    best = next(name for name, run in scene.runs.items() if run is result)
    if scene.is_training:
        heading, table = "Epochs", markup.epochs_html(result.history, MOST_COEFFICIENTS)
    else:
        heading = "Coefficients" if scene.has_data else "Where " + (escape(best) if scene.race else "it") + " ended"
        table = markup.summary_html(summary or markup.estimates(result), MOST_COEFFICIENTS)
    return Template((folder / "report.html").read_text("utf-8")).substitute(
        title=escape(shorten(scene.title, 300)),
        outcome=escape(scene.outcome),
        verdict=_verdicts(scene),
        key=_key(scene),
        landscape="".join(boxes.values()),
        caveats=escape(" ".join(scene.caveats)) if boxes else "",
        curves=curves,
        fit=_fit(scene) if scene.has_data else "",
        heading=heading,
        estimates=table,
        measures=markup.measures_html(result.diagnosis),
        plotly=get_plotlyjs(),
        # Plotly's encoder writes < and / as escapes, so no name can end the script.
        content=to_json_plotly(content, engine="json"),
        script=(folder / "report.js").read_text("utf-8"),
    )


def _verdicts(scene: Scene) -> str:
    if not isinstance(scene.subject, Comparison):
        return markup.verdict_html(scene.result.diagnosis)
    each = (f"<h3>{escape(name)}</h3>{markup.verdict_html(run.diagnosis)}" for name, run in scene.runs.items())
    details = f"<details><summary>Each verdict, with advice</summary>{''.join(each)}</details>"
    return f'<div class="scroll">{markup.race_html(scene.subject)}</div>{details}'


def _key(scene: Scene) -> str:
    lines = line_colours(scene, loss_series(scene))
    entries = (f'<span><i style="background:{colour}"></i>{escape(name)}</span>' for name, colour in lines.items())
    return "".join(entries) if scene.race or scene.is_training else ""


def _fit(scene: Scene) -> str:
    image = io.BytesIO()
    compose(scene, [["fit", "residuals"]], "")[0].savefig(image, format="svg", dpi=150)
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return f'<h2>Fit and residuals</h2><img alt="The data with the fit, and the residuals" src="{source}">'
