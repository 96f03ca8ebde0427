"""Results as fragments of HTML, for notebooks and for the report. Every piece of text is escaped here."""

import html
from collections.abc import Iterable, Sequence

import numpy as np

from steepest.core.diagnosis import Diagnosis
from steepest.core.history import History
from steepest.core.inference import Summary
from steepest.core.result import Result
from steepest.encoding.names import counted
from steepest.functions.compare import TEXT_COLUMNS, Comparison
from steepest.functions.curves.result import CurveResult
from steepest.networks.result import TrainingResult
from steepest.text import printable

MOST_IN_A_NOTEBOOK, EPOCHS_IN_A_NOTEBOOK = 30, 10


def escape(text: str) -> str:
    return html.escape(printable(text, keep="\n"))


def in_notebook(subject: Result | Comparison | Diagnosis | Summary) -> str:
    if isinstance(subject, Result):
        inner = (
            verdict_html(subject.diagnosis)
            + f"<p>{escape(effort(subject))}</p>"
            + (
                epochs_html(subject.history, EPOCHS_IN_A_NOTEBOOK)
                if isinstance(subject, TrainingResult)
                else summary_html(estimates(subject), MOST_IN_A_NOTEBOOK)
            )
            + f"<details><summary>Diagnosis</summary>{measures_html(subject.diagnosis)}</details>"
        )
    elif isinstance(subject, Diagnosis):
        inner = verdict_html(subject) + measures_html(subject)
    elif isinstance(subject, Summary):
        inner = summary_html(subject, 10 * MOST_IN_A_NOTEBOOK)
    else:
        inner = comparison_html(subject) + paragraphs(subject.remarks())
    # These classes keep a notebook's MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


def went_back(result: Result) -> bool:
    """Whether the result is the best point of a run that went on, and not its last point."""
    return result.verdict == "diverged" or (not result.success and bool(result.history.loss[-1] > result.fun))


def effort(result: Result) -> str:
    if isinstance(result, TrainingResult):
        return f"{counted(result.nit, 'epoch')} of {result.method} gave {result.losses}."
    steps = f"{counted(result.nit, 'iteration')} of {result.method}"
    value = f"The {'best ' * went_back(result)}value is {result.fun:.10g}"
    return f"{value} after {steps} and {counted(result.nfev, 'evaluation')}."


def verdict_html(diagnosis: Diagnosis) -> str:
    colour = "#1a7f4b" if diagnosis.success else "#b45309"
    style = f"background:{colour};color:white;padding:.15em .6em;border-radius:.8em"
    advice = f"<p><b>Next:</b> {escape(diagnosis.advice)}</p>" if diagnosis.advice else ""
    return f'<p><b style="{style}">{diagnosis.verdict}</b> {escape(diagnosis.message)}</p>{advice}'


def measures_html(diagnosis: Diagnosis) -> str:
    return _table(["measure", "value", ""], diagnosis.measures(), text=(0, 2))


def epochs_html(history: History, most: int) -> str:
    """Evenly spaced epochs, with the first and the last."""
    columns = {"training loss": history.loss, "held-out loss": history.validation_loss}
    shown = {name: column for name, column in columns.items() if column is not None}
    epochs = np.unique(np.linspace(0, len(history) - 1, most).round().astype(int))
    rows = ([f"{epoch:,}", *(f"{column[epoch]:.5g}" for column in shown.values())] for epoch in epochs)
    return _table(["epoch", *shown], rows, text=())


def comparison_html(comparison: Comparison) -> str:
    headings, rows = comparison.table()
    return _table(headings, rows, text=[headings.index(heading) for heading in TEXT_COLUMNS])


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def estimates(result: Result) -> Summary:
    if isinstance(result, CurveResult):
        return result.summary()
    return Summary(result.names or _Numbered(result.flat_x.size), result.flat_x, None)


class _Numbered(Sequence[str]):
    """`x[0]`, `x[1]` and so on, without making a million of them."""

    def __init__(self, count: int) -> None:
        self.places = range(count)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: int) -> str:  # type: ignore[override]
        return f"x[{self.places[place]}]"


def summary_html(summary: Summary, most: int) -> str:
    return _table(*summary.table(most), text=(0,)) + paragraphs(summary.remarks(most))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], text: Sequence[int]) -> str:
    """The columns numbered in `text` are set to the left, and the others to the right."""

    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ("left" if place in text else "right" for place in range(len(cells)))
        each = (
            f'<{tag} style="text-align:{side}">{escape(str(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(each)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="scroll"><table><thead>{line("th", headings)}</thead><tbody>{body}</tbody></table></div>'
